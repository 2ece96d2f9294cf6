"""Draws what the lidars and radars saw over a camera's frame, as a calibration would have it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.calibration.lidar_truth.sight import Sight, is_in_picture, near_view, projected
from reeds_ros.errors import ReedsError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.interpolation import covers
from reeds_ros.geometry.lenses import lens_fault
from reeds_ros.geometry.poses import inverse
from reeds_ros.geometry.voxels import Points, moved
from reeds_ros.log import Calibration, Run, StoredTurn
from reeds_ros.log.messages import POINT_CLOUD, RADAR_SCAN
from reeds_ros.log.placed_sweeps import Floats, Mount, Sweep, read_sweeps, topics_of
from reeds_ros.presets.pixels import COLOUR_CODES, Pixels
from reeds_ros.truth import PoseTruth

Picture = NDArray[np.uint8]

WIDTH_PX = 1100
ZOOM = 4

_SWEEP_REACH_NS = 400_000_000
_HALF_TURN_NS = 1_300_000_000
_NEAREST_M = 8.0  # What is nearer is the boat, or the radar's own pulse.
_CANDIDATES = 12
_RADAR_BGR = (255, 0, 255)
_SHIFT = 4  # bits of a pixel's fraction, for OpenCV's drawing


class Marks(NamedTuple):
    """In raw pixels."""

    lidar_px: Floats
    ranges_m: Floats
    radar_px: Floats


@dataclass(frozen=True)
class Overlay:
    """`pictures` are whole before and after, then close up before and after, in BGR."""

    stamp_ns: int
    pictures: list[Picture]
    before: Marks
    after: Marks
    ranges_m: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Rig:
    """A run's sensors under one calibration. One that has no mount in it draws nothing."""

    run: Run
    calibration: Calibration
    poses: PoseTruth

    def marks(self, topic: str, stamp_ns: int) -> Marks:
        """Raises ReedsError for a camera that cannot be placed."""
        camera = self._camera(topic)
        mount = Mount.of(self.calibration, self.poses, topic, camera.frame_id)
        if (poses := mount.world_from_sensor(np.array([stamp_ns]))) is None:
            raise ReedsError("the frame has no true pose")
        time_ns, camera_from_world = stamp_ns + mount.offset_ns, inverse(poses)[0]
        lidar_m, footprints_m = [np.zeros((0, 3))], [np.zeros((0, 2))]
        for sweep in self._sweeps(time_ns):
            lidar_m.append(moved(sweep.world_m, camera_from_world))
            footprints_m.append(sweep.footprints_m())
        points_m = np.concatenate(lidar_m)
        if len(near := near_view(camera, points_m)):
            up = mount.body_from_sensor[2, :3]
            sight = Sight(points_m[near], np.concatenate(footprints_m)[near], up)
            near = near[sight.is_unhidden(np.ones(len(near), np.bool_))]
        radar_m = np.concatenate([np.zeros((0, 3)), *self._echoes_m(time_ns)])
        lidar_px = projected(camera, points_m[near])
        radar_px = projected(camera, moved(radar_m, camera_from_world))
        seen = is_in_picture(camera, lidar_px)
        ranges_m = np.linalg.norm(points_m[near[seen]], axis=1)
        return Marks(lidar_px[seen], ranges_m, radar_px[is_in_picture(camera, radar_px)])

    def telling_stamp_ns(self, topic: str) -> int:
        """Of a few frames spread over the run, that with the most near things in view."""
        stream, scores, fault = self.run.stream(topic), {}, None
        for share in (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES:
            from_ns = stream.start_ns + int(share * (stream.end_ns - stream.start_ns))
            if (stamp_ns := next(self.run.stamps(topic, from_ns))) not in scores:
                try:
                    marks = self.marks(topic, stamp_ns)
                except ReedsError as error:
                    fault = error
                else:
                    ranges_m = marks.ranges_m[marks.ranges_m > _NEAREST_M]
                    scores[stamp_ns] = float(np.sum(ranges_m**-2.0)), len(marks.radar_px)
        if fault and not scores:
            raise fault
        return max(scores, key=scores.__getitem__)

    def _camera(self, topic: str) -> Camera:
        if (camera := self.calibration.cameras.get(topic)) is None:
            raise ReedsError("the calibration has no such camera")
        if fault := lens_fault(camera):
            raise ReedsError(fault)
        return camera

    def _mounts(self, layout_type: str) -> Iterator[Mount]:
        for topic in topics_of(self.run, layout_type):
            frame_id = self.run.frame_id(topic)
            if self.calibration.transform(self.poses.frame_id, frame_id) is not None:
                yield Mount.of(self.calibration, self.poses, topic, frame_id)

    def _sweeps(self, time_ns: int) -> Iterator[Sweep]:
        """Each lidar's nearest in time."""
        for mount in self._mounts(POINT_CLOUD):
            start_ns = time_ns - 50_000_000  # of a sweep that has its middle then
            stamps_ns = self.run.stamps(mount.topic, start_ns - mount.offset_ns - _SWEEP_REACH_NS)
            starts_ns = []
            for stamp_ns in stamps_ns:
                if stamp_ns + mount.offset_ns > start_ns + _SWEEP_REACH_NS:
                    break
                starts_ns.append(stamp_ns + mount.offset_ns)
            if starts_ns:
                best_ns = min(starts_ns, key=lambda each: abs(each - start_ns))
                yield from read_sweeps(self.run, mount, best_ns, best_ns)

    def _echoes_m(self, time_ns: int) -> Iterator[Points]:
        for mount in self._mounts(RADAR_SCAN):
            own_ns = time_ns - mount.offset_ns
            span_ns = own_ns - 3 * _HALF_TURN_NS, own_ns + _HALF_TURN_NS
            for turn, echoes in self.run.turns(mount.topic, *span_ns):
                yield _first_echoes_m(mount, turn, echoes, own_ns)


def overlay(before: Rig, after: Rig, topic: str, stamp_ns: int | None = None) -> Overlay:
    """On the first frame from `stamp_ns` on. Raises ReedsError if there is nothing to draw."""
    run = after.run
    stamp_ns = after.telling_stamp_ns(topic) if stamp_ns is None else stamp_ns
    if (found := next(run.frames(topic, stamp_ns), None)) is None:
        raise ReedsError("the camera has no frame that late")
    frame, pixels = found
    new = after.marks(topic, frame.stamp_ns)
    if not (len(new.lidar_px) or len(new.radar_px)):
        raise ReedsError("no lidar or radar has anything in its view")
    try:
        old = before.marks(topic, frame.stamp_ns)
    except ReedsError:  # as for a camera that had no lens yet
        old = Marks(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 2)))
    backdrop, size_px = _backdrop(pixels, frame.format.layout), np.array(pixels.shape[1::-1])
    low_m, high_m = np.percentile(new.ranges_m, (0.2, 99)) if len(new.ranges_m) else (1, 1)
    corner_px = (_subject_px(new) - size_px / ZOOM / 2).clip(0, size_px - size_px // ZOOM)
    windows = (np.zeros(2, int), size_px), (corner_px.astype(int), -(-size_px // ZOOM))
    ranges_m = float(low_m), float(high_m)
    pictures = [
        _drawn(backdrop, start_px, span_px, marks, ranges_m)
        for start_px, span_px in windows
        for marks in (old, new)
    ]
    return Overlay(frame.stamp_ns, pictures, old, new, ranges_m)


def _first_echoes_m(mount: Mount, turn: StoredTurn, echoes: Picture, stamp_ns: int) -> Points:
    """The nearest strong one of each spoke, on the water, since a radar tells no height."""
    stamps_ns = turn.stamp_ns + (1e9 * turn.time_s.astype(np.float64)).astype(np.int64)
    ranges_m = turn.range_m[:, None] * np.linspace(0, 1, echoes.shape[1], endpoint=False)
    is_strong = (echoes > echoes.max(initial=0) / 2) & (ranges_m > _NEAREST_M)
    is_posed = covers(mount.poses.trajectory, stamps_ns + mount.offset_ns)
    is_near = np.abs(stamps_ns - stamp_ns) < _HALF_TURN_NS
    spokes = np.flatnonzero(is_strong.any(axis=1) & is_posed & is_near)
    if not len(spokes) or (poses := mount.world_from_sensor(stamps_ns[spokes])) is None:
        return np.zeros((0, 3))
    slant_m, azimuths_rad = ranges_m[spokes, is_strong[spokes].argmax(1)], turn.azimuth_rad[spokes]
    axes = poses[:, 0, :2] + 1j * poses[:, 1, :2]
    bearings = axes[:, 0] * np.cos(azimuths_rad) + axes[:, 1] * np.sin(azimuths_rad)
    water_m = (poses @ np.linalg.inv(mount.body_from_sensor))[:, 2, 3].mean()
    level_m = np.sqrt((slant_m**2 - (poses[:, 2, 3] - water_m) ** 2).clip(min=0))
    away_m = level_m * np.exp(1j * np.angle(bearings))
    plan_m = poses[:, :2, 3] + np.c_[away_m.real, away_m.imag]
    return np.column_stack([plan_m, np.full(len(spokes), water_m)])


def _backdrop(pixels: Pixels, layout: str) -> Picture:
    """Grey, so that every colour is a mark, and brightened, since raw frames are dark."""
    grey: cv2.typing.MatLike = pixels
    if layout != "mono":
        grey = cv2.cvtColor(cv2.cvtColor(grey, COLOUR_CODES[layout, "bgr"]), cv2.COLOR_BGR2GRAY)
    white = max(float(np.percentile(grey[::8, ::8], 99.8)), 1)
    return np.asarray(cv2.convertScaleAbs(grey, alpha=230 / white), np.uint8)


def _subject_px(marks: Marks) -> Floats:
    """Amid the nearest thing, where a wrong mount shows most."""
    far = np.flatnonzero(marks.ranges_m > _NEAREST_M)
    pixels_px = marks.lidar_px[far[np.argsort(marks.ranges_m[far])[:200]]]
    pixels_px = pixels_px if len(far) else np.concatenate([marks.lidar_px, marks.radar_px])
    return np.asarray(pixels_px[np.abs(pixels_px - np.median(pixels_px, 0)).sum(axis=1).argmin()])


def _drawn(
    backdrop: Picture,
    corner_px: NDArray[np.int64],
    size_px: NDArray[np.int64],
    marks: Marks,
    ranges_m: tuple[float, float],
) -> Picture:
    (left, top), (right, bottom), scale = corner_px, corner_px + size_px, WIDTH_PX / size_px.max()
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    grey = cv2.resize(backdrop[top:bottom, left:right], None, None, scale, scale, how)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    low, high = np.log(ranges_m)
    nearness = (high - np.log(marks.ranges_m)) / max(high - low, 1e-9)
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)
    colours = palette[np.interp(nearness, (0, 1), (25, 235)).astype(int)].tolist()
    radius = 0.4 if size_px[0] == backdrop.shape[1] else 1.8
    dots = [
        (marks.lidar_px, colours, radius),
        (marks.radar_px, [_RADAR_BGR] * len(marks.radar_px), 2 + radius),
    ]
    for pixels_px, own_colours, size in dots:
        centres = np.rint(((pixels_px - corner_px + 0.5) * scale - 0.5) * 2**_SHIFT).astype(int)
        for centre, colour in zip(centres.tolist(), own_colours, strict=True):
            cv2.circle(picture, centre, round(size * 2**_SHIFT), colour, -1, cv2.LINE_AA, _SHIFT)
    return np.asarray(picture, np.uint8)
