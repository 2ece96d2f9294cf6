"""One camera's sparse maps of depth, disparity and flow, on the frames of whole seconds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reeds_ros.calibration.lidar_truth.sight import is_in_picture, projected
from reeds_ros.calibration.lidar_truth.surroundings import Seen, Surroundings
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import lens_fault, to_pixels
from reeds_ros.geometry.voxels import Points, moved
from reeds_ros.log import Run
from reeds_ros.log.placed_sweeps import Floats, Mount
from reeds_ros.log.reaches import Reaches
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.log.timing import Timing
from reeds_ros.presets import STANDARD_PRESETS
from reeds_ros.truth import MapKind, PoseTruth
from reeds_ros.truth.map_store import StoredMaps, write_map

SECOND_NS = 10**9

_RATES_HZ = {preset.rate_hz for preset in STANDARD_PRESETS}
_LONGEST_FLOW_NS = SECOND_NS // 2
_SAME_ROW_PX, _ROW_TEST_M = 1.0, 20.0


class Frames(NamedTuple):
    """That of a whole second, and the one before it at each standard rate."""

    befores_ns: list[int]
    stamp_ns: int


class Written:
    """Maps of one kind. `left_out` counts by cause those that were due and are not there."""

    def __init__(self, files: StoredMaps, streams: list[str]) -> None:
        self.files, self.streams = files, streams
        self.stamps_ns: list[int] = []
        self.from_ns: list[int] = []
        self.pixels, self.left_out = 0, Counter[str]()


class CameraMaps:
    """`right` is the topic of the stereo partner, which disparity needs."""

    def __init__(
        self,
        run: Run,
        poses: PoseTruth,
        topic: str,
        kinds: Collection[MapKind],
        right: str,
        folder: Path,
    ) -> None:
        self._camera = usable_camera(run, topic)
        self.mount = Mount.of(run.calibration, poses, topic, self._camera.frame_id)
        self.frames = dict(_whole_seconds(run, topic))
        self.written = {kind: Written(StoredMaps(folder / kind, kind), [topic]) for kind in kinds}
        if MapKind.DISPARITY in kinds:
            self._pair = _rectified_views(run, topic, right)
            self.written[MapKind.DISPARITY].streams.append(right)

    def add(self, second: int, around: Surroundings | None) -> None:
        if (frames := self.frames.get(second)) is None:
            return
        stamp_ns, wants_befores = frames.stamp_ns, self.written.keys() - {MapKind.DISPARITY}
        for at_ns in [*(frames.befores_ns if wants_befores else ()), stamp_ns]:
            due = {MapKind.DEPTH, MapKind.DISPARITY if at_ns == stamp_ns else MapKind.FLOW}
            poses = self.mount.world_from_sensor(np.array([at_ns, stamp_ns]))
            kinds = [kind for kind in self.written if kind in due]
            if poses is None or not (around and around.was_swept(at_ns + self.mount.offset_ns)):
                for kind in kinds:
                    self.written[kind].left_out["no_pose" if poses is None else "no_sweep"] += 1
                continue
            seen = around.seen(self._camera, self.mount, at_ns, poses[0])
            for kind in kinds:
                sparse = self._values(kind, seen, np.linalg.inv(poses[1]) @ poses[0])
                self._write(kind, at_ns, stamp_ns, seen.points_m[:, 2], *sparse)

    def _values(self, kind: MapKind, seen: Seen, later_from_now: Floats) -> tuple[Floats, Floats]:
        """Each point's pixel in the map, and its value there, which may be NaN."""
        if kind is MapKind.DEPTH:
            return seen.pixels_px, seen.points_m[:, 2]
        if kind is MapKind.FLOW:
            ends_px = projected(self._camera, moved(seen.points_m, later_from_now))
            ends_px[~seen.is_still] = np.nan
            return seen.pixels_px, ends_px - seen.pixels_px
        left_px, right_px = _in_views(self._pair, seen.points_m)
        return left_px, left_px[:, 0] - right_px[:, 0]

    def _write(
        self,
        kind: MapKind,
        at_ns: int,
        stamp_ns: int,
        depths_m: Floats,
        pixels_px: Floats,
        values: Floats,
    ) -> None:
        camera, written = self._camera, self.written[kind]
        is_known = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        known = np.flatnonzero(is_known & is_in_picture(camera, pixels_px))
        if not len(known):
            written.left_out["nothing_in_view"] += 1
            return
        known = known[np.argsort(depths_m[known], kind="stable")]
        places = np.rint(pixels_px[known]).astype(np.intp) @ (1, camera.width)
        places, nearest = np.unique(places, return_index=True)
        picture = np.full((camera.height, camera.width, *values.shape[1:]), np.nan, np.float32)
        picture.reshape(-1, *values.shape[1:])[places] = values[known[nearest]]
        write_map(written.files.path(len(written.stamps_ns)), kind, picture)
        written.stamps_ns.append(stamp_ns if kind is MapKind.FLOW else at_ns)
        written.from_ns.append(at_ns)
        written.pixels += len(places)


def usable_camera(run: Run, topic: str) -> Camera:
    if (camera := run.calibration.cameras.get(topic)) is None:
        raise UsageError(f"the calibration of {run.path} has no camera {topic}")
    if fault := lens_fault(camera):
        raise ReedsError(f"{topic}: {fault}; run reeds calibrate intrinsics")
    found = run.frame_format(topic)
    if (found.width, found.height) != (camera.width, camera.height):
        raise ReedsError(
            f"{topic} is calibrated at {camera.width}x{camera.height}, but its frames are "
            f"{found.width}x{found.height}"
        )
    return camera


def _rectified_views(run: Run, left: str, right: str) -> list[tuple[Camera, Floats]]:
    """The two pinholes that replay lends, each with its transform from the raw left camera.

    The right one's is by its mount, which is where its pixels come from, whatever P says.
    """
    lenses = {topic: usable_camera(run, topic) for topic in (left, right)}
    pair, views = StereoPair(run.calibration, {"left": left, "right": right}), []
    for role, topic in pair.topics.items():
        found = pair.rectified(role, topic)
        mount = pair.rig.transform(found.camera.frame_id, lenses[left].frame_id) if found else None
        if found is None or mount is None:
            raise UsageError(f"the calibration does not connect {left} with {right}")
        views.append((found.camera, mount))
    points_m = _ROW_TEST_M * np.array([(x, y, 1) for x in (-0.2, 0.2) for y in (-0.2, 0.2)])
    left_px, right_px = _in_views(views, points_m)
    if not (off_px := np.abs(left_px - right_px)[:, 1].max()) <= _SAME_ROW_PX:
        raise ReedsError(
            f"by the mounts of {left} and {right}, their R and P put a point on rows {off_px:.1f} "
            "px apart, so the pair has no disparity; calibrate it again, or derive other kinds"
        )
    return views


def _in_views(views: list[tuple[Camera, Floats]], points_m: Points) -> list[Floats]:
    return [to_pixels(camera, moved(points_m, mount)) for camera, mount in views]


def _whole_seconds(run: Run, topic: str) -> Iterator[tuple[int, Frames]]:
    """The frames that replay takes, by the same rule. No frame belongs to two seconds."""
    reaches, taken_ns = Reaches(Timing(run), topic, run.start_ns), defaultdict[object, int](int)
    last_second, last_ns = -1, 0
    for stamp_ns in run.stamps(topic):
        reach, second = reaches.of(stamp_ns), (stamp_ns + SECOND_NS // 2) // SECOND_NS
        rates_hz = [rate_hz for rate_hz in _RATES_HZ if reach.holds_tick(rate_hz)]
        if reach.holds_tick(1.0) and second > last_second:
            since_ns = max(last_ns + 1, stamp_ns - _LONGEST_FLOW_NS)
            befores_ns = {taken_ns[rate_hz] for rate_hz in rates_hz}
            yield (
                second,
                Frames(sorted(n for n in befores_ns if since_ns <= n < stamp_ns), stamp_ns),
            )
            last_second, last_ns = second, stamp_ns
        taken_ns.update(dict.fromkeys(rates_hz, stamp_ns))
