"""Decides what is lent and published of a run, and under which names."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.log import Stream
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.calibration import camera_info, camera_info_topic
from reeds_ros.log.frames import FrameDecoder, first_frame
from reeds_ros.log.messages import (
    CAMERA_INFO,
    CLOCK_TOPIC,
    COMPRESSED_IMAGE,
    ENCODED_FRAME,
    IMAGE,
    RADAR_SPOKES,
    TF_MESSAGE,
    TF_STATIC_TOPIC,
    VELODYNE_SCAN,
)
from reeds_ros.replay.live.lender import LiveLender
from reeds_ros.replay.live.prompts import LivePrompts, PromptTrack
from reeds_ros.replay.live.streams import LENT_TYPES, LiveArrays, LiveCamera, Source, live_stream
from reeds_ros.replay.live.tracks import ArrayTrack, CameraTrack, Topics, Track
from reeds_ros.replay.plan import Casting
from reeds_ros.tasks import PROMPT, ROLES

# The last part of the topic for what is decoded, as ROS's own drivers name it.
_DECODED_NAMES = {
    ENCODED_FRAME: "image_raw",
    COMPRESSED_IMAGE: "image_raw",
    VELODYNE_SCAN: "points",
    RADAR_SPOKES: "scan",
}


class Programme:
    """With `as_stored`, stored messages are published too; otherwise some player does that."""

    def __init__(
        self,
        casting: Casting,
        topics: Topics,
        lender: LiveLender,
        warn: Callable[[str], object],
        *,
        as_stored: bool,
    ) -> None:
        self._casting, self._topics, self._lender = casting, topics, lender
        self._warn, self._as_stored = warn, as_stored
        run = self._run = casting.run
        self._source = Source(
            run.path, run.calibration, casting.pair, run.deserialize, is_replay=True
        )
        self._infos = {topic: camera_info_topic(topic) for topic in run.calibration.cameras}
        # These come from the newest calibration, and from the player's own clock.
        replaced = {TF_STATIC_TOPIC, CLOCK_TOPIC, *self._infos.values()}
        replaced |= {topic.removeprefix("/") for topic in replaced}
        streams = [s for s in run.streams.values() if s.messages and s.topic not in replaced]
        self._taken = Counter([*run.streams, *map(_usual_decoded_topic, streams)])
        self.roles: dict[str, str] = {}
        for role in ROLES:
            with suppress(UsageError):
                self.roles[role] = casting.topic(role)
        if as_stored:
            topics.advertise(TF_STATIC_TOPIC, TF_MESSAGE, latched=True)
            topics.publish(TF_STATIC_TOPIC, casting.pair.rig.tf_static(casting.start_ns))
        self.tracks = [self._track(stream) for stream in streams]
        if as_stored and run.truth_hash:
            self._lend_prompts()

    def _lend_prompts(self) -> None:
        prompts = LivePrompts(self._source, self._casting)
        try:
            self._lender.lend(prompts, [PROMPT])
        except ReedsError as error:  # a replay of other sensors may run beside this one
            self._warn(f"prompts are not lent: {error}")
        else:
            self.tracks += [PromptTrack(self._topics, each) for each in prompts.by_task.values()]

    def _track(self, stream: Stream) -> Track:
        topic, topics, casting = stream.topic, self._topics, self._casting
        as_stored = self._as_stored and bool(self._advertised(topic, stream.type))
        if stream.type not in LENT_TYPES:
            return Track(topics, topic, None, as_stored=as_stored)
        live = live_stream(self._source, topic, stream.type, stream.rate_hz)
        if isinstance(live, LiveCamera):
            try:
                live.rate_hz = casting.timing.rate_hz(topic)
                live.describe(first_frame(self._run, topic), FrameDecoder.of(self._run, topic))
            except DataError as error:
                if topic in self.roles.values():
                    raise
                self._warn(f"{topic} is not lent: {error}")
                return Track(topics, topic, None, as_stored=as_stored)
            names = self._decoded(stream, IMAGE), self._info(live)
            track: Track = CameraTrack(topics, live, casting, *names, as_stored=as_stored)
        elif isinstance(live, LiveArrays):
            decoded = self._decoded(stream, LAYOUT_TYPES[stream.type])
            track = ArrayTrack(topics, live, casting, decoded, as_stored=as_stored)
        else:
            track = Track(topics, topic, live, as_stored=as_stored)
        self._lender.lend(live, [role for role, its in self.roles.items() if its == topic])
        return track

    def _decoded(self, stream: Stream, type_name: str) -> str:
        if not (usual := _usual_decoded_topic(stream)):
            return ""
        topic = usual if self._taken[usual] == 1 else f"{stream.topic}/decoded"
        return self._advertised(topic, type_name)

    def _info(self, live: LiveCamera) -> str:
        if live.topic not in self._infos:
            return ""
        if topic := self._advertised(self._infos[live.topic], CAMERA_INFO, latched=True):
            self._topics.publish(topic, camera_info(live.camera, self._casting.start_ns))
        return topic

    def _advertised(self, topic: str, type_name: str, *, latched: bool = False) -> str:
        """The topic, or nothing if it cannot be published."""
        if why := self._topics.advertise(topic, type_name, latched=latched):
            self._warn(f"{topic} is not published: {why}")
        return "" if why else topic


def _usual_decoded_topic(stream: Stream) -> str:
    if stream.type not in _DECODED_NAMES:
        return ""
    return camera_info_topic(stream.topic).removesuffix("camera_info") + _DECODED_NAMES[stream.type]
