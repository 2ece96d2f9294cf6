"""Keeps the truth of a voyage."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Trajectory
from reeds_ros.log.camera_writer import CameraWriter
from reeds_ros.simulation import earth
from reeds_ros.simulation.camera import RATE_HZ, Frame, Viewpoint, frame_time_ns
from reeds_ros.simulation.scene import Scene
from reeds_ros.truth.records import BOX, BoxTruth, PoseTruth, Truth

CLASS_IDS = {"boat": 1}
LABELLED_BY = "the simulator"


class Logbook:
    """Each camera may have a thread of its own."""

    def __init__(self, scene: Scene, start_ns: int) -> None:
        self._scene = scene
        self._start_ns = start_ns
        self._boxes = defaultdict[str, dict[int, NDArray[np.void]]](dict)
        self._track_ids = defaultdict[str, list[int]](list)

    def store(self, stream: CameraWriter, viewpoint: Viewpoint, frame: Frame) -> None:
        """Writes a frame, and notes what is in it."""
        stamp_ns = self._start_ns + frame.time_ns
        stream.write(
            stamp_ns, frame.samples, exposure_s=viewpoint.exposure_s, gain_db=viewpoint.gain_db
        )
        rows = [
            (stamp_ns, CLASS_IDS[str(s.body.class_name)], s.xywh_px, math.prod(s.xywh_px[2:]), 0)
            for s in frame.sightings
        ]
        self._boxes[viewpoint.topic][stamp_ns] = np.array(rows, BOX)
        self._track_ids[viewpoint.topic] += [self._scene.track_id(s.body) for s in frame.sightings]

    def truth(self, pose_times_ns: Iterable[int] = ()) -> Truth:
        """Has a pose at every frame, and at the times given."""
        stamps = {self._start_ns + time_ns for time_ns in pose_times_ns}
        stamps_ns = np.array(sorted(stamps.union(*self._boxes.values())), np.int64)
        poses = self._scene.boat.world_from_body((stamps_ns - self._start_ns) / 1e9)
        names = {number: name for name, number in CLASS_IDS.items()}
        boxes = {
            topic: BoxTruth(
                names,
                np.array(list(frames)),
                np.concatenate([*frames.values()]),
                LABELLED_BY,
                np.array(self._track_ids[topic], np.int64),
            )
            for topic, frames in sorted(self._boxes.items())
        }
        origin = earth.LATITUDE_DEG, earth.LONGITUDE_DEG, earth.SEA_LEVEL_M
        return Truth(PoseTruth("base_link", Trajectory(stamps_ns, poses), origin), boxes)


def times_around(begin_ns: int, end_ns: int) -> list[int]:
    """At the camera's rate, from a little before the one to a little after the other."""
    indices = range(begin_ns * RATE_HZ // 10**9 - 1, end_ns * RATE_HZ // 10**9 + 2)
    return [frame_time_ns(index) for index in indices]
