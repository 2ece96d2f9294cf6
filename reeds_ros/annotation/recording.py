"""What a run's sensors saw at one time, placed in the world of its true poses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from reeds_ros.annotation.boxes import Floats
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.lenses import lens_fault
from reeds_ros.log import Run
from reeds_ros.log.messages import COMPRESSED_VIDEO, FRAME_TYPES, POINT_CLOUD, RADAR_SCAN
from reeds_ros.log.pictures import Pixels
from reeds_ros.log.placed_sweeps import Mount, Sweep, read_sweeps, topics_of
from reeds_ros.log.stored_video import video_frames

MS = 1_000_000
# A frame further from a time than this is not of that time.
FRAME_REACH_MS = 110

_HALF_SWEEP_MS, _SWEEP_REACH_MS = 50, 150


@dataclass(frozen=True, eq=False)
class Lens:
    """One camera. It has no `mount` if it is not calibrated, and then no box can be drawn in it."""

    topic: str
    camera: Camera
    frame_format: FrameFormat
    mount: Mount | None


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame. `camera_from_world` is None if the camera, or the boat then, has no pose."""

    lens: Lens
    stamp_ns: int
    camera_from_world: Floats | None

    @property
    def time_ms(self) -> float:
        return (self.stamp_ns + (self.lens.mount.offset_ns if self.lens.mount else 0)) / MS


class Recording:
    """Raises UsageError for a run with no true poses. Several threads may use it at once."""

    def __init__(self, run: Run) -> None:
        if run.revision is None:
            raise UsageError(f"{run.path} is a plain bag, which holds no labels; transcode it")
        if (poses := run.truth().poses) is None:
            raise UsageError(f"{run.path} has no true poses to place boxes by; run reeds truth")
        self.run, self.poses = run, poses
        self.lidars, self.radars = self._mounts(POINT_CLOUD), self._mounts(RADAR_SCAN)

    @cached_property
    def span(self) -> range:
        """The whole seconds from the run's start to its end."""
        first_ns, last_ns = self.poses.trajectory.stamps_ns[[0, -1]].tolist()
        first_ns, last_ns = max(first_ns, self.run.start_ns), min(last_ns, self.run.end_ns)
        reach_ns = MS * _HALF_SWEEP_MS  # A sweep is stamped at its start.
        return range(-((reach_ns - first_ns) // 10**9), (last_ns + reach_ns) // 10**9 + 1)

    @cached_property
    def seconds(self) -> list[int]:
        """Those of the span that have a true pose, and so can be labelled."""
        seconds = np.array(self.span, np.int64)
        return list(seconds[covers(self.poses.trajectory, seconds * 10**9)].tolist())

    @cached_property
    def lenses(self) -> list[Lens]:
        """With that of the role `camera` first."""
        kinds, first = (*FRAME_TYPES, COMPRESSED_VIDEO), self.run.roles.get("camera")
        topics = [s.topic for s in self.run.streams.values() if s.type in kinds and s.messages]
        found = map(self._lens, sorted(topics, key=lambda topic: (topic != first, topic)))
        return [lens for lens in found if lens]

    @property
    def mounts(self) -> list[Mount]:
        """Of all its calibrated cameras, lidars and radars."""
        return [*(lens.mount for lens in self.lenses if lens.mount), *self.lidars, *self.radars]

    def world_from_body(self, time_ms: int) -> Floats | None:
        path, times_ns = self.poses.trajectory, np.array([time_ms * MS])
        return poses_at(path, times_ns)[0] if covers(path, times_ns)[0] else None

    def sweeps(self, time_ms: int) -> Iterator[Sweep]:
        """Of each lidar, that which has its middle nearest to the time."""
        for mount in self.lidars:
            start_ns = (time_ms - _HALF_SWEEP_MS) * MS - mount.offset_ns
            for stamp_ns in self._stamps_near(mount.topic, start_ns, _SWEEP_REACH_MS):
                time_ns = stamp_ns + mount.offset_ns
                if sweep := next(read_sweeps(self.run, mount, time_ns, time_ns), None):
                    yield sweep
                    break

    def points_m(self, time_ms: int) -> Floats:
        return np.concatenate([np.zeros((0, 3)), *(each.world_m for each in self.sweeps(time_ms))])

    def shot(self, lens: Lens, time_ms: int) -> Shot | None:
        """By its own stamp, as a preset's tick takes it."""
        stamps_ns = self._stamps_near(lens.topic, time_ms * MS, FRAME_REACH_MS)
        return self.shot_at(lens, stamps_ns[0]) if stamps_ns else None

    def shot_at(self, lens: Lens, stamp_ns: int) -> Shot:
        poses = lens.mount.world_from_sensor(np.array([stamp_ns])) if lens.mount else None
        inverted = None if poses is None else np.asarray(np.linalg.inv(poses[0]), np.float64)
        return Shot(lens, stamp_ns, inverted)

    def pixels(self, shot: Shot) -> Pixels:
        """As `Run.frames` gives them."""
        topic, at_ns = shot.lens.topic, shot.stamp_ns
        if self.run.streams[topic].type != COMPRESSED_VIDEO:
            return next(self.run.frames(topic, at_ns, at_ns))[1]
        if frame := next(video_frames(self.run, topic, at_ns, at_ns), None):
            return frame.rgb
        raise DataError(self.run.path, "no key frame comes before", place=f"{topic} at {at_ns} ns")

    def _stamps_near(self, topic: str, stamp_ns: int, reach_ms: int) -> list[int]:
        """The nearest first."""
        later = self.run.stamps(topic, stamp_ns - reach_ms * MS)
        near = takewhile(lambda each: each <= stamp_ns + reach_ms * MS, later)
        return sorted(near, key=lambda each: abs(each - stamp_ns))

    def _mounts(self, layout_type: str) -> list[Mount]:
        found = (self._mount(t, self.run.frame_id(t)) for t in topics_of(self.run, layout_type))
        return [mount for mount in found if mount]

    def _mount(self, topic: str, frame_id: str) -> Mount | None:
        if self.run.calibration.transform(self.poses.frame_id, frame_id) is None:
            return None
        return Mount.of(self.run.calibration, self.poses, topic, frame_id)

    def _lens(self, topic: str) -> Lens | None:
        """None for what is no picture that can be read, such as depth."""
        stream = self.run.streams[topic]
        try:
            if stream.type != COMPRESSED_VIDEO:
                found = self.run.frame_format(topic)
            elif frame := next(video_frames(self.run, topic, stream.start_ns, stream.end_ns), None):
                found = FrameFormat(frame.rgb.shape[1], frame.rgb.shape[0], 8, "rgb")
            else:
                return None
        except DataError:
            return None
        camera, size = self.run.calibration.cameras.get(topic), (found.width, found.height)
        if camera is None or lens_fault(camera) or (camera.width, camera.height) != size:
            return Lens(topic, Camera("", *size), found, None)
        return Lens(topic, camera, found, self._mount(topic, camera.frame_id))
