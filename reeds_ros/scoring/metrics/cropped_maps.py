"""True maps at a preset."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.presets import Crop
from reeds_ros.scoring.protocol import Setting
from reeds_ros.truth import MapKind, MapTruth
from reeds_ros.truth.sparse_maps import is_sparse, known

_IN_PIXELS = (MapKind.DISPARITY, MapKind.FLOW)
_ROUNDING_PX = 1e-6


def map_to_preset(values: NDArray[Any], kind: MapKind, crop: Crop) -> NDArray[Any]:
    """Each pixel takes the true pixel under its centre, so that no two values are ever blended.

    In a sparse map, one with nothing under its centre takes the nearest known pixel inside it.
    If the crop changes nothing, the result is `values` itself.
    """
    if crop.size == crop.source_size:
        return values
    columns, rows = (
        (origin + (np.arange(side) + 0.5) / crop.scale + _ROUNDING_PX).astype(np.intp)
        for origin, side in zip(crop.origin_px, crop.size, strict=True)
    )
    mapped: NDArray[Any] = values.take(rows, axis=0).take(columns, axis=1)
    if values.dtype.kind == "f" and is_sparse(known(values)):
        _gather_sparse(values, crop, mapped)
    if kind in _IN_PIXELS:
        mapped *= crop.scale
    return mapped


def _gather_sparse(values: NDArray[Any], crop: Crop, mapped: NDArray[Any]) -> None:
    rows, columns = np.nonzero(known(values))
    x = (columns + 0.5 - crop.origin_px[0]) * crop.scale
    y = (rows + 0.5 - crop.origin_px[1]) * crop.scale
    inside = np.flatnonzero((x >= 0) & (x < crop.size[0]) & (y >= 0) & (y < crop.size[1]))
    inside = inside[~known(mapped)[y[inside].astype(np.intp), x[inside].astype(np.intp)]]
    inside = inside[np.argsort(np.hypot(x[inside] % 1 - 0.5, y[inside] % 1 - 0.5), kind="stable")]
    targets = y[inside].astype(np.intp) * crop.size[0] + x[inside].astype(np.intp)
    targets, firsts = np.unique(targets, return_index=True)
    nearest = inside[firsts]
    mapped[np.divmod(targets, crop.size[0])] = values[rows[nearest], columns[nearest]]


class TrueMaps:
    """One kind of map of a setting's camera. Instances share the few maps that were last used.

    `remarks` are for a judgement: they tell of a map that could not be used.
    """

    def __init__(self, setting: Setting, kind: MapKind) -> None:
        self.truth = setting.truth.map(kind, setting.topic)
        self.remarks: dict[str, str] = {}
        self._kind, self._topic, self._crop = kind, setting.topic, setting.crop

    def has(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Of each of the frames, which are in order. A flow must start at the frame before."""
        if self.truth is None or self._unusable:
            return np.zeros(len(frames_ns), np.bool_)
        firsts, ends = _same(self.truth.stamps_ns, frames_ns)
        found: NDArray[np.bool_] = firsts < ends
        if self.truth.from_ns is not None:
            for frame in np.flatnonzero(found):
                previous_ns = int(frames_ns[frame - 1]) if frame else None
                found[frame] = self._index(int(frames_ns[frame]), previous_ns) is not None
        return found

    def at(self, frame_ns: int, previous_ns: int | None = None) -> NDArray[Any] | None:
        """Read-only, in the preset's pixels. None if the frame has no map that can be used."""
        if self._unusable or (index := self._index(frame_ns, previous_ns)) is None:
            return None
        try:
            return _at_preset(self.truth, index, self._crop)
        except DataError as error:
            self.remarks[f"true_{self._kind}"] = f"a frame was left out: {error}"
            return None

    def obstacle(self) -> str:
        """Why no frame has a map."""
        if self._unusable:
            return self._unusable
        if self._kind == MapKind.FLOW:
            return (
                "no true flow leads from one frame of this preset and span to the next; "
                "choose the rate that the truth was made for"
            )
        return f"no frame of this preset and span has a true map of {self._kind}"

    @cached_property
    def _unusable(self) -> str | None:
        if self._crop is None:
            return "the algorithm takes no camera"
        if self.truth is None or not len(self.truth.stamps_ns):
            return f"the run has no true map of {self._kind} for {self._topic}"
        return _fault(self.truth, self._crop.source_size)

    def _index(self, frame_ns: int, previous_ns: int | None) -> int | None:
        if self.truth is None:
            return None
        from_ns = self.truth.from_ns
        for index in range(*_same(self.truth.stamps_ns, frame_ns)):
            if from_ns is None or (
                previous_ns is not None and abs(from_ns[index] - previous_ns) <= SAME_STAMP_NS
            ):
                return index
        return None


def _same(stamps_ns: NDArray[np.int64], frames_ns: NDArray[np.int64] | int) -> tuple[Any, Any]:
    """Where the stamps that equal each frame's start and end."""
    return (
        np.searchsorted(stamps_ns, frames_ns - SAME_STAMP_NS),
        np.searchsorted(stamps_ns, frames_ns + SAME_STAMP_NS, side="right"),
    )


@lru_cache(maxsize=16)
def _fault(truth: MapTruth, size: tuple[int, int]) -> str | None:
    try:
        _recorded(truth, 0, size)
    except DataError as error:
        return str(error)
    return None


@lru_cache(maxsize=3)
def _recorded(truth: MapTruth, index: int, size: tuple[int, int]) -> NDArray[Any]:
    values = truth.load(index).view()
    if (found := values.shape[1::-1]) != size:
        raise DataError(
            truth.topic,
            f"its true map of {truth.kind} is {found[0]}x{found[1]}, "
            f"but the camera gives {size[0]}x{size[1]}",
        )
    values.flags.writeable = False
    return values


@lru_cache(maxsize=6)
def _at_preset(truth: MapTruth, index: int, crop: Crop) -> NDArray[Any]:
    values = map_to_preset(_recorded(truth, index, crop.source_size), truth.kind, crop)
    values.flags.writeable = False
    return values
