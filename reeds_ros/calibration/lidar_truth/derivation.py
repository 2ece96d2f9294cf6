"""One pass over a run, a second at a time, that leaves its maps and its surface on disk."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from reeds_ros.calibration.lidar_truth.camera_maps import SECOND_NS, CameraMaps, Written
from reeds_ros.calibration.lidar_truth.stillness import VOXEL_M, Witness, nothing_heard
from reeds_ros.calibration.lidar_truth.surroundings import Boat, Surroundings
from reeds_ros.calibration.lidar_truth.tiles import TiledSurface
from reeds_ros.errors import ReedsError
from reeds_ros.log import Run
from reeds_ros.log.made_from import made_from
from reeds_ros.log.placed_sweeps import Mount, read_sweeps
from reeds_ros.truth import MapKind, MapTruth, PoseTruth, SurfaceTruth

LABELLED_BY = "reeds truth, from lidar and the true poses"

# How long before its frames and after them a second's sweeps start.
_BEFORE_NS, _AFTER_NS = 250_000_000, 150_000_000
# The further ones find what drifts, and what the nearer ones could not see.
_WITNESS_SECONDS = (-3, -1, 1, 3)


@dataclass(frozen=True)
class Order:
    """What to derive. `maps` pairs each kind with its camera, and `right` is disparity's other."""

    lidars: Sequence[str]
    maps: Collection[tuple[MapKind, str]] = ()
    right: str = ""
    surface: bool = False
    boat: Boat = field(default_factory=Boat)


@dataclass(frozen=True)
class Part:
    """A kind of map of one camera, or the surface. `count` is of maps, or of its seconds."""

    truth: MapTruth | SurfaceTruth
    count: int
    points: int
    left_out: Counter[str]


class Derivation:
    """Making one checks the order, and is quick. What it gives lives in the folder `scratch`."""

    def __init__(self, run: Run, poses: PoseTruth, order: Order, scratch: Path) -> None:
        self._run, self._order, self._scratch = run, order, scratch
        self._lidars = [Mount.of(run.calibration, poses, t, run.frame_id(t)) for t in order.lidars]
        self._cameras = []
        for number, topic in enumerate(sorted({topic for _, topic in order.maps})):
            kinds = [kind for kind in MapKind if (kind, topic) in order.maps]
            folder = scratch / str(number)
            self._cameras.append(CameraMaps(run, poses, topic, kinds, order.right, folder))
        self._ever_heard = {topic: nothing_heard() for topic in order.lidars}
        self._witnesses = lru_cache(maxsize=2 * max(_WITNESS_SECONDS) + 2)(self._read_witnesses)

    def parts(self, progress: Callable[[float], None] = lambda _: None) -> list[Part]:
        """Raises ReedsError if one of them is empty."""
        surface, left_out = TiledSurface(self._scratch / "surface", VOXEL_M), Counter[str]()
        seconds = sorted(self._seconds())
        for done, second in enumerate(seconds, 1):
            around = self._surroundings(second)
            for camera in self._cameras:
                camera.add(second, around)
            if around is None:
                left_out[self._why_unswept(second)] += 1
            elif self._order.surface:
                surface.add(around.world_m[around.is_still])
            progress(done / len(seconds))
        parts = [self._maps(each) for camera in self._cameras for each in camera.written.values()]
        if self._order.surface:
            if not len(points_m := surface.finish()):
                raise _nothing("surface", left_out)
            truth = SurfaceTruth(points_m, LABELLED_BY, made_from(self._run, self._order.lidars))
            parts.append(Part(truth, len(seconds) - left_out.total(), len(points_m), left_out))
        return parts

    def _seconds(self) -> set[int]:
        seconds = {second for camera in self._cameras for second in camera.frames}
        for lidar in self._lidars if self._order.surface else ():
            stamps_ns = self._run.stamps(lidar.topic)
            seconds.update((each + lidar.offset_ns + _BEFORE_NS) // SECOND_NS for each in stamps_ns)
        return seconds

    def _surroundings(self, second: int) -> Surroundings | None:
        times_ns = [second * SECOND_NS, *self._frame_times_ns(second)]
        span_ns = min(times_ns) - _BEFORE_NS, max(times_ns) + _AFTER_NS
        sweeps = [each for own in self._lidars for each in read_sweeps(self._run, own, *span_ns)]
        witnesses = [each for step in _WITNESS_SECONDS for each in self._witnesses(second + step)]
        return Surroundings(sweeps, witnesses, self._order.boat) if sweeps else None

    def _frame_times_ns(self, second: int) -> Iterator[int]:
        for camera in self._cameras:
            if frames := camera.frames.get(second):
                yield from (ns + camera.mount.offset_ns for ns in (*frames[0], frames.stamp_ns))

    def _read_witnesses(self, second: int) -> list[Witness]:
        start_ns = second * SECOND_NS - _AFTER_NS
        return [
            Witness(sweep, self._ever_heard[lidar.topic])
            for lidar in self._lidars
            for sweep in islice(
                read_sweeps(self._run, lidar, start_ns, start_ns + SECOND_NS // 2), 1
            )
        ]

    def _why_unswept(self, second: int) -> str:
        pose = self._lidars[0].world_from_sensor(np.array([second * SECOND_NS]))
        return "no_pose" if pose is None else "no_sweep"

    def _maps(self, written: Written) -> Part:
        kind, topic = written.files.kind, written.streams[0]
        if not written.stamps_ns:
            raise _nothing(f"{kind} of {topic}", written.left_out)
        truth = MapTruth(
            kind,
            topic,
            np.array(written.stamps_ns, np.int64),
            written.files,
            LABELLED_BY,
            np.array(written.from_ns, np.int64) if kind is MapKind.FLOW else None,
            made_from=made_from(self._run, [*written.streams, *self._order.lidars]),
        )
        return Part(truth, len(written.stamps_ns), written.pixels, written.left_out)


def left_out_text(left_out: Counter[str]) -> str:
    causes = {
        "no_pose": "with no sure pose",
        "no_sweep": "with no sweep",
        "nothing_in_view": "with nothing in view",
    }
    return ", ".join(f"{left_out[key]} {text}" for key, text in causes.items() if left_out[key])


def _nothing(what: str, left_out: Counter[str]) -> ReedsError:
    counts = f" ({left_out_text(left_out)})" if left_out else ""
    return ReedsError(
        f"no {what} can be derived{counts}, so nothing was written. It takes sweeps over a few "
        "seconds with sure poses, of something that stands above the water"
    )
