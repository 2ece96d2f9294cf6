"""Reads a run, or a plain bag as if it were one."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from reeds_ros import truth as truth_files
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.log import messages as types
from reeds_ros.log import sweeps
from reeds_ros.log.bags import Bag, open_own_bag
from reeds_ros.log.calibration import Calibration
from reeds_ros.log.documents import read_yaml
from reeds_ros.log.files import BufferPool
from reeds_ros.log.foreign_types import store_for
from reeds_ros.log.frames import StoredFrame, first_frame, key_frame_ns, read_frames
from reeds_ros.log.losses import (
    ClockState,
    Gap,
    UnlockedSpan,
    clock_states,
    read_gap,
    unlocked_spans,
)
from reeds_ros.log.manifest import revision
from reeds_ros.log.merge import merge, message_key, stamp_key
from reeds_ros.log.parts import bag_names, missing_hosts
from reeds_ros.log.pictures import Pixels
from reeds_ros.log.plain_bags import open_plain_bag
from reeds_ros.log.pose_streams import (
    StoredPose,
    StoredTrajectory,
    TruePose,
    pose_rows,
    poses_between,
    stored_poses,
    trajectory_of,
    true_pose,
    true_trajectory,
    usable_rows,
)
from reeds_ros.log.run_files import PRIVATE, RUN_FILE, RunFile, read_calibration
from reeds_ros.log.stored_calibration import stored_calibration
from reeds_ros.log.streams import MAX_STAMP_NS, Message, Stream, joined
from reeds_ros.log.versions import LABELS_FOLDER, check_version, version_hash, versions
from reeds_ros.truth.map_store import MAPS_FOLDER

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore


def open_run(path: str | PathLike[str]) -> "Run":
    """Opens a run, a rosbag2 folder, or one .mcap, .db3 or ROS 1 .bag file.

    Raises DataError, now or while reading, if a file is missing, truncated or corrupt. What
    a plain bag may have lost without that, as when its recorder was killed, is logged as a warning.
    """
    run = open_what_is_there(Path(path))
    if run._unopened:
        raise run._unopened[0]
    for warning in run.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    return run


def open_what_is_there(path: Path) -> "Run":
    """Leaves out each of a run's bags that cannot be opened, and notes why."""
    pool = BufferPool()
    if not path.exists():
        raise DataError(path, "there is no such run or bag")
    has_parts = (path / "bags").is_dir() and (path / "calibration").is_dir()
    if not has_parts and not (path / RUN_FILE).exists():
        return Run(path, [open_plain_bag(path, pool)], None)
    described = read_yaml(path / RUN_FILE, RunFile)
    bags, unopened = [], []
    for name in sorted(bag_names(path, described)):
        try:
            bags.append(open_own_bag(path / "bags" / name, pool))
        except DataError as error:
            unopened.append(error)
    return Run(path, bags, described, unopened)


class Run:
    """One recording. Times are log times in nanoseconds, and ranges include both ends.

    A role's name may stand for its topic. Each iterator is for one thread at a time; several may
    run at once.
    """

    def __init__(
        self,
        path: Path,
        bags: Sequence[Bag],
        described: RunFile | None,
        unopened: Sequence[DataError] = (),
    ) -> None:
        self.path = path
        self.id = described.id if described else path.resolve().name
        self.simulated = described.simulated if described else False
        self.privacy = described.privacy if described else PRIVATE
        self.roles: Mapping[str, str] = described.rig.roles if described else {}
        self.streams: Mapping[str, Stream] = joined(
            (bag.path, stream) for bag in bags for stream in bag.streams.values()
        )
        filled = [stream for stream in self.streams.values() if stream.messages]
        self.start_ns = min((stream.start_ns for stream in filled), default=0)
        self.end_ns = max((stream.end_ns for stream in filled), default=0)
        ids = [bag.manifest.content_id for bag in bags if bag.manifest]
        self.revision = revision(ids) if described else None
        self.missing_hosts = missing_hosts(path, described) if described else []
        self._bags = bags
        self._unopened = unopened
        self._described = described
        self._stores: dict[str, Typestore] = {}
        # Chosen now, so that a version added later cannot part a hash from its content.
        self._calibrations = versions(path / "calibration") if described else []
        self._truths = versions(path / "truth") if described else []
        self._labels = versions(path / LABELS_FOLDER) if described else []
        if described and not self._calibrations:
            raise DataError(path / "calibration", "the calibration is missing")

    @property
    def warnings(self) -> list[str]:
        """Why a plain bag may lack messages that were recorded."""
        return [str(flaw) for bag in self._bags for flaw in bag.flaws]

    def stream(self, topic: str) -> Stream:
        """Raises UsageError, with the nearest name, if there is none."""
        if (stream := self.find_stream(topic)) is None:
            raise UsageError(f"{self.path} has no stream {topic!r}; {suggest(topic, self.streams)}")
        return stream

    def find_stream(self, name: str) -> Stream | None:
        """By topic or role. ROS 1 topics may lack the leading slash, so it is optional."""
        topics = (name, self.roles.get(name, ""), name.removeprefix("/"), f"/{name}")
        return next((self.streams[topic] for topic in topics if topic in self.streams), None)

    def messages(
        self,
        topics: Iterable[str] | None = None,
        start_ns: int | None = None,
        end_ns: int | None = None,
    ) -> Iterator[Message]:
        """By log time, then topic, then stored order, whichever topics are read."""
        named = [topics] if isinstance(topics, str) else self.streams if topics is None else topics
        wanted = {self.stream(topic).topic for topic in named}
        span = _clamped(start_ns, 0), _clamped(end_ns, MAX_STAMP_NS)
        sources = [
            bag.messages(held, *span) for bag in self._bags if (held := wanted & bag.streams.keys())
        ]
        if len(sources) == 1:
            return sources[0]
        return merge(((0, rank, source) for rank, source in enumerate(sources)), message_key)

    def stamps(self, topic: str, start_ns: int | None = None) -> Iterator[int]:
        """The log times of a stream, from the indexes and without reading its messages."""
        topic = self.stream(topic).topic
        sources = [b.stamps(topic, _clamped(start_ns, 0)) for b in self._bags if topic in b.streams]
        return merge(((0, rank, source) for rank, source in enumerate(sources)), stamp_key)

    def deserialize(self, message: Message) -> Any:  # noqa: ANN401
        """An object with the type's fields. Its arrays are read-only views of `message.data`."""
        try:
            return types.deserialize_with(self._store(message.type), message.data, message.type)
        except ValueError as error:
            raise message.error(str(error)) from error

    def gaps(self, topic: str | None = None) -> Iterator[Gap]:
        """The records of what one stream, or any, has lost, in order of log time."""
        wanted = None if topic is None else self.stream(topic).topic
        sources = [
            bag.messages({types.GAPS_TOPIC})
            for bag in self._bags
            if (wanted is None or wanted in bag.streams)
            and types.GAPS_TOPIC in bag.streams
            and bag.streams[types.GAPS_TOPIC].type == types.GAP
        ]
        merged = merge(((0, rank, source) for rank, source in enumerate(sources)), message_key)
        return (gap for gap in map(read_gap, merged) if wanted in (None, gap.topic))

    def unlocked_spans(self, topic: str) -> list[UnlockedSpan]:
        """When the stream's clock was not locked. Empty if the run has no record of that clock."""
        topic = self.stream(topic).topic
        spans = (
            span
            for bag, states in zip(self._bags, self._clock_states, strict=True)
            if topic in states
            for span in unlocked_spans(bag.streams[topic], states[topic])
        )
        return sorted(spans, key=lambda span: span.start_ns)

    @cached_property
    def calibration(self) -> Calibration:
        """The newest version. For a plain bag: its first camera infos, and its /tf_static."""
        if not self._calibrations:
            return stored_calibration(self)
        check_version(self._calibrations[-1])
        return read_calibration(self._calibrations[-1])

    @cached_property
    def calibration_hash(self) -> str | None:
        return version_hash(self._calibrations[-1]) if self._calibrations else None

    @cached_property
    def truth_hash(self) -> str | None:
        return version_hash(self._truths[-1]) if self._truths else None

    def truth(self) -> truth_files.Truth:
        """The newest version, or an empty Truth if there is none."""
        if not self._truths:
            return truth_files.Truth()
        check_version(self._truths[-1], MAPS_FOLDER)  # each map is checked as it is loaded
        return truth_files.read_truth(self._truths[-1])

    def frame_id(self, topic: str) -> str:
        """That of the stream's first header, without the leading slash that ROS 1 allowed."""
        return self._header(topic, 0)[1]

    def frame_format(self, topic: str) -> FrameFormat:
        """That of the stream's first frame."""
        return first_frame(self, topic).format

    def key_frame_ns(self, topic: str, stamp_ns: int) -> int:
        """The log time to decode from, in order to reach the first frame at or after `stamp_ns`."""
        return key_frame_ns(self, topic, stamp_ns)

    def frames(
        self, topic: str, start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[tuple[StoredFrame, Pixels]]:
        """Each frame with a new array of its pixels: (height, width), or (height, width, 3) in RGB.

        8-bit frames are uint8. Deeper ones are uint16, shifted left to fill the range.
        """
        return read_frames(self, topic, start_ns, end_ns)

    def clouds(
        self, topic: str, start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[tuple[sweeps.StoredCloud, NDArray[np.void]]]:
        """Each sweep with a new structured array of its points, which has the cloud's own fields.

        An organised cloud is (height, width); any other has one axis.
        """
        sweeps.check_holds(self, stream := self.stream(topic), types.POINT_CLOUD)
        return map(sweeps.cloud_points, sweeps.read_arrays(self, stream, start_ns, end_ns))

    def turns(
        self, topic: str, start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[tuple[sweeps.StoredTurn, NDArray[np.uint8]]]:
        """Each turn of a radar with a new array of its echoes, (spokes, samples), nearest first."""
        sweeps.check_holds(self, stream := self.stream(topic), types.RADAR_SCAN)
        return map(sweeps.turn_echoes, sweeps.read_arrays(self, stream, start_ns, end_ns))

    def poses(
        self, topic: str | None = None, start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[tuple[StoredPose, NDArray[np.float64]]]:
        """Each pose with its 4x4 world_from_body in metres. With no topic, those of the truth.

        One that is not finite is left out, here and in `trajectory`, and counted in a warning.
        """
        if topic is not None:
            rows = usable_rows(pose_rows(self, topic, start_ns, end_ns))
            return ((row.pose, row.world_from_body()) for row in rows)
        span = _clamped(start_ns, 0), _clamped(end_ns, MAX_STAMP_NS)
        return poses_between(true_trajectory(self), *span)

    def trajectory(self, topic: str | None = None) -> StoredTrajectory:
        """All the poses of a stream, or with no topic of the truth, in order of stamp."""
        if topic is not None:
            return trajectory_of(usable_rows(pose_rows(self, topic)))
        return true_trajectory(self)

    def pose_at(self, stamp_ns: int) -> TruePose | None:
        """The true pose and its covariance. None beyond the path, and where it is too uncertain."""
        return true_pose(self._true_poses, _clamped(stamp_ns, 0))

    def close(self) -> None:
        for bag in self._bags:
            bag.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _true_poses(self) -> truth_files.PoseTruth:
        return stored_poses(self)

    @cached_property
    def _clock_states(self) -> list[dict[str, list[ClockState]]]:
        return [clock_states(bag) for bag in self._bags]

    def _header(self, topic: str, from_ns: int) -> tuple[int, str]:
        """The stamp and frame of the first message from that log time on."""
        if (message := next(self.messages([topic], from_ns), None)) is None:
            raise DataError(self.path, f"{topic} has no messages")
        if (header := getattr(self.deserialize(message), "header", None)) is None:
            raise UsageError(f"{topic} in {self.path} holds {message.type}, which has no header")
        return types.nanoseconds(header.stamp), header.frame_id.removeprefix("/")

    def _all_key_frames(self, topic: str) -> bool:
        """False where that is not known."""
        entries = [
            bag.manifest.streams[topic] if bag.manifest else None
            for bag in self._bags
            if topic in bag.streams
        ]
        return all(entry and entry.key_frames == entry.messages for entry in entries)

    def _definition(self, type_name: str) -> types.Definition | None:
        definitions = (
            segment.definitions().get(type_name)
            for bag in self._bags
            if any(stream.type == type_name for stream in bag.streams.values())
            for segment in bag.segments
        )
        return next(filter(None, definitions), None)

    def _store(self, type_name: str) -> "Typestore":
        if type_name not in self._stores:
            self._stores[type_name] = store_for(type_name, self._definition(type_name))
        return self._stores[type_name]


def _clamped(stamp_ns: int | None, default_ns: int) -> int:
    return default_ns if stamp_ns is None else max(-1, min(int(stamp_ns), MAX_STAMP_NS))
