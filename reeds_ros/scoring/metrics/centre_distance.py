"""Boxes compared by their centres, seen from above: nuScenes' AP and errors, and GOSPA."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

Boxes = NDArray[np.void]
_Floats = NDArray[np.float64]

FALSE, NEITHER = -1, -2

# nuScenes leaves out the lowest tenth of both recall and precision.
_RECALLS = np.linspace(0, 1, 101)[11:]
_LEAST_PRECISION = 0.1


def distances_m(truth: Boxes, answers: Boxes) -> _Floats:
    return cdist(truth["centre_m"][:, :2], answers["centre_m"][:, :2])


def claim(truth: Boxes, answers: Boxes, limits_m: _Floats) -> NDArray[np.int64]:
    """(answers, limits): the true box that each answer finds, or FALSE, or NEITHER.

    From the best score down, each takes the nearest free box of its frame and label. An ignored box
    is taken like any other, so it excuses one answer, which cannot then find its neighbour.
    """
    claims = np.full((len(answers), len(limits_m)), FALSE)
    true, own, gaps_m = _pairs(truth, answers, float(limits_m.max()))
    order = np.lexsort((true, gaps_m, -own, -answers["score"][own]))
    true, own, gaps_m = true[order], own[order], gaps_m[order]
    for column, limit_m in zip(claims.T, limits_m, strict=True):
        is_near = gaps_m < limit_m
        found: dict[int, int] = {}
        taken = set()
        for box, answer in zip(true[is_near].tolist(), own[is_near].tolist(), strict=True):
            if answer not in found and box not in taken:
                found[answer] = box
                taken.add(box)
        boxes = np.array(list(found.values()), np.int64)
        column[list(found)] = np.where(truth["ignored"][boxes], NEITHER, boxes)
    return claims


def _pairs(
    truth: Boxes, answers: Boxes, limit_m: float
) -> tuple[NDArray[np.int64], NDArray[np.int64], _Floats]:
    """A third axis keeps the frames apart."""
    first, second = (
        KDTree(np.c_[each["centre_m"][:, :2], each["frame"] * 2 * limit_m])
        for each in (truth, answers)
    )
    pairs = first.sparse_distance_matrix(second, limit_m, output_type="ndarray")
    pairs = pairs[truth["label"][pairs["i"]] == answers["label"][pairs["j"]]]
    return pairs["i"], pairs["j"], pairs["v"]


def best_first(scores: _Floats) -> NDArray[np.int64]:
    """Of equal scores the later is first, as in nuScenes."""
    return np.argsort(scores, kind="stable")[::-1]


def average_precision(hits: NDArray[np.bool_], true: int) -> float:
    """`hits` are of one class's answers, best first."""
    if not hits.any():
        return 0.0
    found = hits.cumsum()
    precisions = np.interp(_RECALLS, found / true, found / np.arange(1, len(hits) + 1), right=0)
    return float(((precisions - _LEAST_PRECISION).clip(min=0) / (1 - _LEAST_PRECISION)).mean())


def mean_error(
    hits: NDArray[np.bool_], true: int, scores: _Floats, errors: _Floats
) -> float | None:
    """The running mean of the hits' errors, averaged over recall. None if recall is too low."""
    found, scores = hits.cumsum(), scores.clip(-1e9, 1e9).round(15)
    if not len(reached := _RECALLS[hits.sum() / true >= _RECALLS]):
        return None
    running = errors[hits].cumsum() / found[hits]
    # Equal scores have no order, so they all get the mean after the last of them.
    levels, lasts = np.unique(scores[hits][::-1], return_index=True)
    cuts = np.interp(reached, found / true, scores)
    return float(np.interp(cuts, levels, running[::-1][lasts]).mean())


def gospa_m(gaps_m: _Floats, cutoff_m: float) -> float:
    """Of one frame's (true, answered) distances. The exponent and alpha are both 2."""
    squares = np.minimum(gaps_m, cutoff_m) ** 2
    unpaired = abs(gaps_m.shape[0] - gaps_m.shape[1])
    return float(
        np.sqrt(squares[linear_sum_assignment(squares)].sum() + unpaired * cutoff_m**2 / 2)
    )
