"""Run the job's trials in OpenVINO: each graph is converted, saved, read back and compiled."""

from typing import Any, Dict, List, Sequence, Tuple

from .openvino_convert import infer, ov
from .protocol import RefusedError, serve
from .trials import run_apart


def compiled(folder: str, trial: Dict[str, Any]) -> Any:
    try:
        ov.save_model(
            ov.convert_model(folder + "/graph.pb", output=trial["fetch"]), folder + "/model.xml", False
        )
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        return ov.Core().compile_model(folder + "/model.xml", "CPU", settings)
    except Exception as error:  # OpenVINO's failures have no common class.
        raise RefusedError(f"{type(error).__name__}: {error}") from None


class OpenVino:
    def run(
        self, model: Any, feeds: Dict[str, Any], fetch: Sequence[str], targets: Sequence[str], traced: bool
    ) -> Tuple[List[Any], bytes]:
        taken = {name for port in model.inputs for name in port.names}
        try:
            results = infer(model, {name: feeds[name] for name in taken & feeds.keys()})
            return [results[name] for name in fetch], b""
        except Exception as error:
            raise RefusedError(f"{type(error).__name__}: {error}") from None

    def close(self, model: Any) -> None:
        """A model is freed with its last reference."""


if __name__ == "__main__":
    serve(lambda job: run_apart(OpenVino(), compiled, job["trials"]))
