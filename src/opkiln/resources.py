"""Where opkiln's own code and data are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]


def code(*names: str) -> list[Path]:
    """Files or folders of this package, for a step's inputs: a change to them runs the step again."""
    return [PACKAGE / name for name in names]
