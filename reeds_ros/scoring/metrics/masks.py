"""How two masks overlap. Masks are kept as runs of equal pixels, which are few."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from reeds_ros.scoring.protocol import InvalidOutputError
from reeds_ros.truth.records import UNLABELLED

MOST_IDS = 4096


class Runs(NamedTuple):
    """Row after row. `places` index `ids`, which are the distinct ones in order."""

    starts: NDArray[np.int32]
    places: NDArray[np.uint16]
    ids: NDArray[np.int64]
    pixels: int

    @classmethod
    def of(cls, mask: NDArray[Any], most_ids: int = UNLABELLED + 1) -> Self:
        """Raises InvalidOutputError."""
        flat = mask.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        if len(ids := np.unique(values := flat[starts])) > most_ids:
            raise InvalidOutputError(f"it has {len(ids)} ids, and the limit is {most_ids}")
        places = np.searchsorted(ids, values).astype(np.uint16)
        return cls(starts.astype(np.int32), places, ids.astype(np.int64), len(flat))


class Confusion(NamedTuple):
    """How many pixels have each pair of ids that occurs."""

    true: NDArray[np.int64]
    answered: NDArray[np.int64]
    pixels: NDArray[np.float64]

    @classmethod
    def of(cls, truth: Runs, answer: Runs) -> Self:
        starts = np.sort(np.concatenate([truth.starts, answer.starts]), kind="stable")
        true, answered = (
            each.places[np.searchsorted(each.starts, starts, side="right") - 1].astype(np.int64)
            for each in (truth, answer)
        )
        pairs, places = np.unique(true * len(answer.ids) + answered, return_inverse=True)
        pixels = np.bincount(places, np.diff(starts, append=truth.pixels)).astype(np.float64)
        true, answered = np.divmod(pairs, len(answer.ids))
        return cls(truth.ids[true], answer.ids[answered], pixels)

    def where(self, kept: NDArray[np.bool_]) -> "Confusion":
        return Confusion(self.true[kept], self.answered[kept], self.pixels[kept])

    def by_id(self) -> tuple[NDArray[Any], ...]:
        """Each id in either mask, and its pixels in both, in either and in the truth."""
        ids, places = np.unique(np.concatenate([self.true, self.answered]), return_inverse=True)
        rows, columns = places.reshape(2, -1)
        true, answered = (np.bincount(each, self.pixels, len(ids)) for each in (rows, columns))
        both = np.bincount(rows, self.pixels * (rows == columns), len(ids))
        return ids, both, true + answered - both, true

    def matched_ious(self) -> tuple[NDArray[np.float64], int, int]:
        """Of the pairs of objects that give the largest sum, and each mask's count of objects.

        Ids from 1 up are objects.
        """
        true_ids, rows = np.unique(self.true, return_inverse=True)
        own_ids, columns = np.unique(self.answered, return_inverse=True)
        either = np.bincount(rows, self.pixels)[rows] + np.bincount(columns, self.pixels)[columns]
        pairs = (self.true > 0) & (self.answered > 0)
        rows, columns = (np.unique(each[pairs], return_inverse=True)[1] for each in (rows, columns))
        ious = np.zeros((rows.max(initial=-1) + 1, columns.max(initial=-1) + 1))
        ious[rows, columns] = (self.pixels / (either - self.pixels))[pairs]
        best = ious[linear_sum_assignment(ious, maximize=True)]
        return best[best > 0], int((true_ids > 0).sum()), int((own_ids > 0).sum())


def mean_iou(confusion: Confusion, *, true_only: bool = False) -> float:
    """Over the ids in either mask, or as RPX's `miou` over those in the truth. NaN if none."""
    ids, both, either, true = confusion.by_id()
    kept = (ids >= 0) & (ids != UNLABELLED) & ((true > 0) | (not true_only))
    return float((both / either)[kept].mean()) if kept.any() else np.nan
