"""Non-maximum suppression: its newer forms, the order of equal scores, and overlaps at the threshold."""

import operator

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, INT32
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import NOT_FINITE, Results, mend, rule

_PLAIN = ("NonMaxSuppression", "NonMaxSuppressionV2")
_NEWER = ("NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5")
_BY_OVERLAPS, _COMBINED = "NonMaxSuppressionWithOverlaps", "CombinedNonMaxSuppression"
SUPPRESSIONS = (*_PLAIN, *_NEWER, _BY_OVERLAPS, _COMBINED)
_FLOAT32 = np.finfo(np.float32)


@rule("NonMaxSuppressionV2", does="replaced by NonMaxSuppression")
def constant_overlap(site: Site) -> Results:
    boxes, scores, most, overlap = site.inputs
    threshold = float(overlap.constant("iou_threshold"))
    return site.op("NonMaxSuppression", boxes.cast(FLOAT), scores.cast(FLOAT), most, iou_threshold=threshold)


@rule("NonMaxSuppressionV3", does="low scores removed first, then NonMaxSuppressionV2")
def score_threshold(site: Site) -> Results:
    boxes, scores, most, overlap, least = site.inputs
    kept = _positions(scores > least.cast(scores.dtype))
    boxes, scores = (site.op("Gather", tensor, kept) for tensor in (boxes, scores))
    return site.op("Gather", kept, site.op("NonMaxSuppressionV2", boxes, scores, most, overlap))


@rule("NonMaxSuppressionV4", "NonMaxSuppressionV5", does="replaced by NonMaxSuppressionV3 and Pad")
def padded_suppression(site: Site) -> Results:
    if len(site.inputs) > 5 and site.inputs[5].constant("soft_nms_sigma"):
        raise RefusalError("soft suppression has no older counterpart; set soft_nms_sigma to 0")
    chosen = site.op("NonMaxSuppressionV3", *site.inputs[:5])
    count = site.op("Size", chosen)
    results = [chosen, site.op("Gather", site.inputs[1], chosen)] if len(site.inputs) > 5 else [chosen]
    if site.attr("pad_to_max_output_size"):
        paddings = site.vector(0, site.inputs[2] - count).reshape(1, 2)
        results = [site.op("Pad", result, paddings) for result in results]
    return [*results, count]


@mend(
    "suppression-ties",
    *SUPPRESSIONS,
    says="does not take equal scores in the order of their boxes",
    does="scores replaced by their ranks, so that equal ones keep their order",
)
def ranked_scores(site: Site) -> Results:
    op = site.node.op
    if op == _COMBINED:
        raise RefusalError("its scores cannot be ranked; use tf.image.non_max_suppression for each class")
    if op in _NEWER:
        return _as_older(site)
    boxes, scores, *rest = site.inputs
    # The producer's kernel leaves out the lowest scores even where it takes no threshold for them.
    if site.original.op in (*_PLAIN, _BY_OVERLAPS):
        kept = _positions(scores.cast(FLOAT) > (rest[2] if op == _BY_OVERLAPS else _FLOAT32.min))
        order = _by_score(scores, kept)
    else:
        order = site.ops("TopKV2", scores, site.op("Size", scores))[1]
    boxes, ranks = site.op("Gather", boxes, order), site.op("Range", site.op("Size", order), 0, -1)
    if op == _BY_OVERLAPS:
        site.warn(NOT_FINITE)
        boxes, rest[2] = site.op("GatherV2", boxes, order, 1), site.constant(0, FLOAT)
    return site.op("Gather", order, site.like(boxes.cast(FLOAT), ranks.cast(FLOAT), *rest, T=FLOAT)[0])


@mend(
    "suppression-threshold",
    *_PLAIN,
    *_NEWER,
    _BY_OVERLAPS,
    says="judges an overlap that equals the threshold otherwise",
    does="threshold moved to the next float, so that an equal overlap is judged as before",
    when=operator.ne,
)
def shifted_threshold(site: Site) -> Results:
    if site.node.op in _NEWER:
        return _as_older(site)
    boxes, scores, most, *rest = site.inputs
    given = rest[0] if rest else site.constant(site.attr("iou_threshold"), FLOAT)
    if given.dtype != FLOAT:
        raise RefusalError("its threshold is not a float32; use that in the model")
    rises = "suppression-threshold" in site.runtime.table.lacks
    threshold = _neighbour(given) if rises else -_neighbour(-given)

    def suppressed(boxes: Tensor, scores: Tensor, most: Tensor) -> Tensor:
        allowed = site.op("Maximum", site.op("Minimum", threshold, 1), 0)
        if rest:
            return site.like(boxes, scores, most, allowed)[0]
        return site.like(boxes, scores, most, iou_threshold=float(allowed.constant("iou_threshold")))[0]

    # The kernel that suppresses at the threshold also takes a box again unless the box suppresses itself.
    if site.node.op == _BY_OVERLAPS:
        diagonal = site.fill(scores.dims, np.inf, FLOAT)
        return site.like(site.op("MatrixSetDiag", boxes, diagonal), scores, most, threshold, rest[1])
    if not rises:  # At a threshold of 0, the first box suppressed all the others.
        return suppressed(boxes, scores, site.where(given > 0, most, site.op("Minimum", most, 1)))
    area = site.op("Abs", (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))
    may_overlap = (area > 0) & (given < 1)
    rivals = _positions(may_overlap)
    winners = suppressed(site.op("Gather", boxes, rivals), site.op("Gather", scores, rivals), most)
    chosen = site.op("ConcatV2", [site.op("Gather", rivals, winners), _positions(~may_overlap)], 0)
    return _by_score(scores, chosen)[:most]


def _as_older(site: Site) -> Results:
    return (score_threshold if site.node.op in score_threshold.ops else padded_suppression).apply(site)


def _positions(mask: Tensor) -> Tensor:
    """Where a vector is true, as int32."""
    return mask.site.op("Where", mask).cast(INT32).reshape(-1)


def _by_score(scores: Tensor, positions: Tensor) -> Tensor:
    """The positions, from the highest score down. TopKV2 keeps equal ones in order."""
    site, chosen = scores.site, scores.site.op("Gather", scores, positions)
    return site.op("Gather", positions, site.ops("TopKV2", chosen, site.op("Size", chosen))[1])


def _neighbour(x: Tensor) -> Tensor:
    """The next float32 up. The step is over half the gap to it, and less than one and a half."""
    step = x.site.op("Abs", x) * (1.25 * 2**-24)
    return x + x.site.op("Maximum", step, _FLOAT32.tiny)
