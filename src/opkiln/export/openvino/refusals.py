"""The refusals that models of columns and models of tensors share."""

from opkiln.errors import BuildError


def keeps_state(what: str) -> BuildError:
    return BuildError(
        f"the model changes {what} when it runs, and an OpenVINO export keeps no state",
        mend="export it for TensorFlow, or make that state an input and an output of the model",
    )


def text_output(name: str) -> BuildError:
    return BuildError(
        f'the output "{name}" is text, which OpenVINO does not compute',
        mend="choose a numeric one, such as probabilities or class_ids",
    )
