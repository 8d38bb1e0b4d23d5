"""Models with state and signatures, for the tests beside this file."""

from pathlib import Path

from keras_models import keras_models
from support import REPO

WHOLE = REPO / "tests/data/whole"
FROZEN_RNN = REPO / "tests/data/cases/state_dropped.pb"
HERE = Path(__file__).parent


def made(shop, name):
    """One of make_stateful.py's models."""
    container = "tf-1.14.0" if name == "first_generation" else "tf-2.15.1"
    return keras_models(shop, container, maker=HERE / "make_stateful.py") / name
