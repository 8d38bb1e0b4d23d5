"""Try other producers where the one that was guessed cannot run a model."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from opkiln.catalogue.release import Release
from opkiln.errors import BuildError
from opkiln.export.request import ModelRequest
from opkiln.graphs.read.models import read_model
from opkiln.graphs.read.producers import choose_producer, spare_producers
from opkiln.workshop import Workshop

_Result = TypeVar("_Result")

#: What TensorFlow says of a graph that is beyond it, as opposed to inputs that do not suit the graph.
_BEYOND = re.compile(
    "No OpKernel|No registered|Op type not registered|NodeDef (mentions|missing|expected)|Value for attr|"
    "not available in GraphDef version|min consumer|only supports?|"
    "not (yet |currently )?(supported|implemented)|"
    "does not (yet )?support|Unimplemented|Unsupported|must be 2-dimensional|must have the same depth",
    re.IGNORECASE,
)


class UnfitProducerError(BuildError):
    """The release that stands for a model's producer lacks something that the model needs."""


def is_beyond_the_release(error: str) -> bool:
    return bool(_BEYOND.search(error))


def with_a_fit_producer(
    shop: Workshop, request: ModelRequest, pinned: Release | None, export: Callable[[ModelRequest], _Result]
) -> _Result:
    """Export with the request's producer, and then with each spare one while that is what fails.

    A producer that the user named is never replaced. A build may use only the containers that it declared,
    so its one spare is the pinned release.
    """
    try:
        return export(request)
    except UnfitProducerError as error:
        first = error.with_traceback(None)  # Its frames hold the model's weights.
    model = read_model(request.path)
    failed = choose_producer(shop.catalogue, model, request.producer)
    spares = spare_producers(shop.catalogue, model, failed, pinned)
    del model
    allowed = [s for s in spares if not request.producer or (request.producer_is_guessed and s == pinned)]
    for spare in allowed:
        shop.reporter.say(f"TensorFlow {failed.version} cannot run this model; trying {spare.version}")
        try:
            return export(replace(request, producer=spare.name))
        except UnfitProducerError:
            failed = spare
    if untried := [spare.name for spare in spares if spare not in allowed]:
        other = f'try another producer: --producer {untried[0]}, or in a recipe `producer: "{untried[0]}"`'
    else:
        other = "add the release that made it with `opkiln add-release`, and name that as its producer"
    first.mend = f"{other}; or {first.mend}"
    raise first
