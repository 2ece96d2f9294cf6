"""A camera's true depth, disparity, flow and masks, on whole seconds."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.presets import STANDARD_PRESETS
from reeds_ros.presets.ticks import Reach
from reeds_ros.simulation.camera import BASELINE_M, Viewpoint
from reeds_ros.simulation.logbook import LABELLED_BY
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.sight import GROUND, SKY, WATER, Sight, look, pixel_from_world
from reeds_ros.simulation.surfaces import Floats
from reeds_ros.truth.records import MapKind, MapTruth

CLASS_NAMES = {0: "obstacle", 1: "water", 2: "sky"}
# What a second's maps take on disk for each pixel, rounded up.
BYTES_PER_PIXEL = {"depth": 3.0, "disparity": 0.8, "flow": 1.5, "classes": 0.02, "instances": 0.02}

_SECOND_NS = 10**9
_FLOW_STEPS_PER_PX = 256
_SPARE_BITS = 8


class PictureTruth:
    """Each map is made when it is loaded. The voyage starts on a whole second."""

    def __init__(self, scene: Scene, viewpoint: Viewpoint, start_ns: int, frames: int) -> None:
        self._scene = scene
        self._viewpoint = viewpoint
        self._start_ns = start_ns
        self._seconds = [index for index in range(frames) if self._is_taken(index, 1.0)]
        self._vessels = [number for number, body in enumerate(scene.bodies) if body.class_name]
        self._sight = lru_cache(maxsize=1)(self._look)

    def maps(self, kinds: Collection[str]) -> Iterator[MapTruth]:
        pairs = [(before, index) for index in self._seconds[1:] for before in self._befores(index)]
        with_befores = sorted({*self._seconds, *(before for before, _ in pairs)})
        makers: dict[MapKind, tuple[list[int], Callable[[int], NDArray[Any]]]] = {
            MapKind.DEPTH: (with_befores, self.depth_m),
            MapKind.DISPARITY: (self._seconds, self.disparity_px),
            MapKind.CLASSES: (self._seconds, self.classes),
            MapKind.INSTANCES: (self._seconds, self.instances),
        }
        topic = self._viewpoint.topic
        for kind, (indices, make) in makers.items():
            if kind in kinds:
                load = partial(_nth, make, indices)
                names = CLASS_NAMES if kind is MapKind.CLASSES else {}
                yield MapTruth(kind, topic, self._stamps(indices), load, LABELLED_BY, None, names)
        if MapKind.FLOW in kinds and pairs:
            from_ns, to_ns = (self._stamps(each) for each in zip(*pairs, strict=True))
            yield MapTruth(
                MapKind.FLOW, topic, to_ns, lambda n: self.flow_px(*pairs[n]), LABELLED_BY, from_ns
            )

    def depth_m(self, index: int) -> Floats:
        return _rounded(np.reciprocal(self._per_m(index)))

    def disparity_px(self, index: int) -> Floats:
        focal_px = self._viewpoint.intrinsics.k[0]
        return _rounded(self._per_m(index) * np.float32(focal_px * BASELINE_M))

    def classes(self, index: int) -> NDArray[np.uint16]:
        owners = self._sight(index).owners
        return np.asarray((owners == WATER) + (owners == SKY) * np.uint16(2))

    def instances(self, index: int) -> NDArray[np.uint16]:
        """Each vessel has its track's id."""
        ids = np.zeros(len(self._scene.bodies) - SKY, np.uint16)
        ids[self._vessels] = [self._scene.track_id(self._scene.bodies[n]) for n in self._vessels]
        return ids[self._sight(index).owners]

    def flow_px(self, first: int, second: int) -> Floats:
        """Of solids and land. The water's three wave trains move in three ways, so it has none."""
        sight = self._sight(first)
        pixels = np.flatnonzero(sight.owners >= GROUND)
        starts, owners = sight.homogeneous(pixels), sight.owners.take(pixels)
        to_pixels = pixel_from_world(self._viewpoint.intrinsics, self._pose(second))[:3]
        ends = to_pixels @ sight.world_from_pixel @ starts
        afloat = np.flatnonzero(np.isin(owners, self._vessels))
        for number in np.unique(owners[afloat]):
            motion = self._scene.bodies[number].motion
            before, after = (motion.world_from_body(self._time_s(i)) for i in (first, second))
            own = afloat[owners[afloat] == number]
            moved = after @ np.linalg.inv(before) @ sight.world_from_pixel
            ends[:, own] = to_pixels @ moved @ starts[:, own]
        steps = np.rint((ends[:2] / ends[2] - starts[:2]) * _FLOW_STEPS_PER_PX)
        flow_px = np.full((*sight.owners.shape, 2), np.nan, np.float32)
        flow_px.reshape(-1, 2)[pixels] = steps.T / _FLOW_STEPS_PER_PX
        return flow_px

    def _befores(self, index: int) -> list[int]:
        """The frame that comes before this one at each standard rate."""
        rates_hz = {preset.rate_hz for preset in STANDARD_PRESETS}
        return sorted(
            {next(i for i in count(index - 1, -1) if self._is_taken(i, hz)) for hz in rates_hz}
        )

    def _is_taken(self, index: int, rate_hz: float | None) -> bool:
        times_ns = (self._viewpoint.time_ns(index + step) for step in (-1, 0, 1))
        return Reach.between(*times_ns).holds_tick(rate_hz)

    def _stamps(self, indices: Collection[int]) -> NDArray[np.int64]:
        return np.array([self._start_ns + self._viewpoint.time_ns(i) for i in indices], np.int64)

    def _time_s(self, index: int) -> float:
        return self._viewpoint.time_ns(index) / _SECOND_NS

    def _pose(self, index: int) -> Points:
        world_from_base = self._scene.boat.world_from_body(self._time_s(index))
        return world_from_base @ self._viewpoint.base_from_optical

    def _look(self, index: int) -> Sight:
        return look(self._scene, self._viewpoint.intrinsics, self._time_s(index), self._pose(index))

    def _per_m(self, index: int) -> Floats:
        per_m = self._sight(index).per_m
        return np.where(per_m > 0, per_m, np.float32(np.nan))


def _nth(make: Callable[[int], NDArray[Any]], indices: list[int], number: int) -> NDArray[Any]:
    return make(indices[number])


def _rounded(values: Floats) -> Floats:
    """To 16 significant bits, in place. The rest would more than double what is stored."""
    bits = values.view(np.uint32)
    bits += 1 << _SPARE_BITS - 1
    bits &= ~np.uint32((1 << _SPARE_BITS) - 1)
    return values
