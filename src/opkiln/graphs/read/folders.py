"""Find the model in a folder: a SavedModel's graph, its latest version, or the latest checkpoint."""

import re
from pathlib import Path

_SAVED_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
_LATEST = re.compile(r'^model_checkpoint_path: "(?:[^"]*[/\\])?([^"]+)"', re.MULTILINE)
_STEP = re.compile(r"(.*?)(?:-([0-9]{1,18}))?", re.DOTALL)


def saved_graph(folder: Path) -> Path | None:
    return next((folder / name for name in _SAVED_GRAPHS if (folder / name).is_file()), None)


def versions(folder: Path) -> list[Path]:
    """The SavedModels that TensorFlow Serving would find here, the one that it would serve last."""
    numbered = [
        path for path in folder.glob("[0-9]*") if re.fullmatch("[0-9]+", path.name) and saved_graph(path)
    ]
    return sorted(numbered, key=lambda path: (int(path.name), path.name))


def only_checkpoint(folder: Path) -> Path | None:
    """The prefix of the checkpoint that the folder calls its latest, or of its only one."""
    if (folder / "checkpoint").is_file():
        with (folder / "checkpoint").open(errors="replace") as file:
            latest = _LATEST.search(file.read(2**20))
        if latest and _is_whole(folder / latest[1]):
            return folder / latest[1]
    prefixes = _prefixes(folder)
    candidates = [prefix for prefix in prefixes if _is_whole(prefix)] or prefixes
    return candidates[0] if len(candidates) == 1 else None


def graph_for(prefix: Path) -> Path | None:
    """A checkpoint's .meta file. Training often writes it once, and then only weights, as NAME-STEP."""
    if (own := Path(f"{prefix}.meta")).is_file():
        return own
    name, _ = _name_and_step(prefix)
    others = [
        path for path in prefix.parent.glob("*.meta") if _name_and_step(path.with_suffix(""))[0] == name
    ]
    return max(
        filter(Path.is_file, others), key=lambda path: _name_and_step(path.with_suffix("")), default=None
    )


def models_in(folder: Path) -> list[Path]:
    """What a user may have meant by the folder."""
    files = [
        path for pattern in ("*.pb", "*.keras", "*.h5", "*.hdf5") for path in sorted(folder.glob(pattern))
    ]
    inner = [path for path in sorted(folder.glob("*/")) if saved_graph(path) or versions(path)]
    return [*filter(_is_whole, _prefixes(folder)), *files, *inner]


def broken_link(folder: Path) -> Path | None:
    links = (folder / name for name in _SAVED_GRAPHS)
    return next((link for link in links if link.is_symlink() and not link.exists()), None)


def _prefixes(folder: Path) -> list[Path]:
    return sorted({file.with_suffix("") for file in (*folder.glob("*.meta"), *folder.glob("*.index"))})


def _is_whole(prefix: Path) -> bool:
    return (Path(f"{prefix}.index").is_file() or prefix.is_file()) and graph_for(prefix) is not None


def _name_and_step(prefix: Path) -> tuple[str, int]:
    found = _STEP.fullmatch(prefix.name)
    assert found
    return found[1], int(found[2] or -1)
