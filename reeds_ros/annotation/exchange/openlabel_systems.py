"""Ties an OpenLABEL file's coordinate systems to the run's sensors, body and world."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.boxes import Floats
from reeds_ros.annotation.exchange.label_file import LabelFile
from reeds_ros.annotation.exchange.openlabel_frames import Frame
from reeds_ros.annotation.exchange.openlabel_shapes import BODY, WORLD, Document, Pose
from reeds_ros.annotation.recording import MS, Recording
from reeds_ros.errors import suggest

# By one system, its neighbours, each with neighbour_from_system.
_Links = dict[str, dict[str, Floats]]

_WORLDS = (WORLD, "map", "enu")
_LOCAL_TYPES = ("local", "local_cs")


class Systems:
    def __init__(self, file: LabelFile, document: Document, recording: Recording) -> None:
        self._file, self._recording = file, recording
        self._declared = document.coordinate_systems or {}
        self._is_own = document.metadata.reeds_ros is not None
        self.topics = _topics(document, recording)
        self._body_from = _rig(recording)
        for name, topic in self.topics.items():
            if topic in self._body_from:
                self._body_from.setdefault(name, self._body_from[topic])
        self._links: _Links = {}
        for name, system in self._declared.items():
            if system.parent and system.pose_wrt_parent:
                place = f"openlabel.coordinate_systems.{name}.pose_wrt_parent"
                self._link(self._links, place, name, system.parent, system.pose_wrt_parent)
        self._world_from_body = cache(recording.world_from_body)
        self._anchor = cache(self._find_anchor)

    def named(self, place: str, name: object) -> str:
        """A shape need not name its system if the file has but one."""
        if isinstance(name, str) and name:
            return name
        if len(self._declared) == 1:
            return next(iter(self._declared))
        raise self._file.fault(place, f"it names no coordinate_system, such as {WORLD!r}")

    def time_ms(self, frame: Frame, name: str) -> int:
        """When the sensor of that system saw the frame, if the file says; else the frame's time."""
        if name in frame.stamps_ms:
            offsets_ns = self._recording.run.calibration.time_offsets_ns
            return round(frame.stamps_ms[name] + offsets_ns.get(self.topics.get(name, ""), 0) / MS)
        if frame.time_ms is None:
            place = f"{frame.place}.frame_properties.timestamp"
            raise self._file.fault(place, "it is missing, and nothing else ties a frame to the run")
        return round(frame.time_ms)

    def world_from(self, place: str, name: str, frame: Frame | None, time_ms: int) -> Floats | None:
        """None for the world itself."""
        if self._is_own and name == WORLD:
            return None
        moving = frame if frame and frame.properties.transforms else None
        if (anchor := self._anchor(name, moving)) is None:
            advice = suggest(name[:100], [WORLD, *self._body_from])
            cause = f"nothing ties the coordinate system {name!r:.60} to the run; {advice}"
            raise self._file.fault(place, cause)
        on_board, anchor_from_system, assumption = anchor
        if assumption:
            self._file.note(f"cuboids placed on the assumption that {assumption}")
        if not on_board:
            return None if np.array_equal(anchor_from_system, np.eye(4)) else anchor_from_system
        if frame is None:
            cause = f"{name!r:.60} moves with the boat, and no frame says when the cuboid was there"
            raise self._file.fault(place, cause)
        if (world_from_body := self._world_from_body(time_ms)) is None:
            cause = f"the boat has no true pose at {time_ms / 1000:.3f} s to place it by"
            raise self._file.fault(place, cause)
        return world_from_body @ anchor_from_system

    def _find_anchor(
        self, name: str, frame: Frame | None
    ) -> tuple[bool, Floats, str | None] | None:
        """Whether it is placed from the body or from the world, its pose there, and any guess.

        A way to the rig comes first, since another tool's world may lie anywhere.
        """
        reached = {}
        for other, other_from_system in self._reached(name, frame):
            if other in self._body_from:
                return True, self._body_from[other] @ other_from_system, None
            reached[other] = other_from_system
        for other, pose in reached.items():
            if other.lower() in _WORLDS:
                return False, pose, f"{other!r:.60} is the world of the true poses"
        for other, pose in reached.items():
            if other in self._declared and self._declared[other].type in _LOCAL_TYPES:
                return True, pose, f"{other!r:.60} is the body, {self._recording.poses.frame_id}"
        return None

    def _reached(self, name: str, frame: Frame | None) -> Iterator[tuple[str, Floats]]:
        """The systems that the file's transforms lead to, the nearest first."""
        yield name, np.eye(4)
        moving: _Links = {}
        if frame:
            for key, each in (frame.properties.transforms or {}).items():
                place = f"{frame.place}.frame_properties.transforms.{key}.transform_src_to_dst"
                self._link(moving, place, each.src, each.dst, each.transform_src_to_dst)
        poses, queue = {name: np.eye(4)}, [name]
        for system in queue:
            for other, step in (self._links.get(system, {}) | moving.get(system, {})).items():
                if other not in poses:
                    poses[other] = step @ poses[system]
                    queue.append(other)
                    yield other, poses[other]

    def _link(self, links: _Links, place: str, source: str, target: str, pose: Pose) -> None:
        if (matrix := _matrix(pose)) is None:
            cause = "it is no rigid pose: a matrix4x4 by rows, a quaternion, or euler_angles"
            raise self._file.fault(place, cause)
        links.setdefault(source, {})[target] = matrix
        links.setdefault(target, {})[source] = np.asarray(np.linalg.inv(matrix), np.float64)


def _matrix(pose: Pose) -> Floats | None:
    if pose.matrix4x4:
        given = np.reshape(pose.matrix4x4, (4, 4))
        turn = given[:3, :3]
        is_turn = np.allclose(turn @ turn.T, np.eye(3), atol=0.01) and np.linalg.det(turn) > 0
        return given if is_turn and np.allclose(given[3], (0, 0, 0, 1)) else None
    matrix = np.eye(4)
    matrix[:3, 3] = pose.translation
    with suppress(ValueError):
        if pose.quaternion and is_unit(pose.quaternion):
            matrix[:3, :3] = Rotation.from_quat(pose.quaternion).as_matrix()
            return matrix
        if pose.euler_angles:
            rotation = Rotation.from_euler(pose.sequence.upper(), np.array(pose.euler_angles))
            matrix[:3, :3] = rotation.as_matrix()
            return matrix
    return None


def is_unit(quaternion: tuple[float, ...] | list[float]) -> bool:
    """Loosely, as people round. Far from 1, the values are in another order than was thought."""
    return 0.9 < sum(each * each for each in quaternion) < 1.1


def _rig(recording: Recording) -> dict[str, Floats]:
    """Each body_from_system, by the names that the run has for it."""
    calibration, body = recording.run.calibration, recording.poses.frame_id
    frames = {name for each in calibration.transforms for name in (each.parent, each.child)}
    poses = {name: calibration.transform(body, name) for name in frames | {body}}
    return (
        {BODY: np.eye(4)}
        | {name: pose for name, pose in poses.items() if pose is not None}
        | {mount.topic: mount.body_from_sensor for mount in recording.mounts}
    )


def _topics(document: Document, recording: Recording) -> dict[str, str]:
    """By the names that the file may have for a sensor's stream."""
    cameras = [lens.topic for lens in recording.lenses]
    lidars = [mount.topic for mount in recording.lidars]
    known = [*cameras, *lidars, *(mount.topic for mount in recording.radars)]
    topics = {name: topic for topic in known for name in (topic, topic.removeprefix("/"))}
    streams = document.streams or {}
    for kind, own in (("camera", cameras), ("lidar", lidars)):
        theirs = [name for name, stream in streams.items() if stream.type == kind]
        if len(own) == len(theirs) == 1:
            topics.setdefault(theirs[0], own[0])
    return topics | {name: topics[s.uri] for name, s in streams.items() if s.uri in topics}
