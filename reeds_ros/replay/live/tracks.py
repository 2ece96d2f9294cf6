"""Where each of a run's streams goes when it is played: to borrowers, and to ordinary topics."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

from reeds_ros.log import Message, Run, StoredFrame
from reeds_ros.log.arrays import StoredArray
from reeds_ros.log.calibration import camera_info
from reeds_ros.log.clouds import MAX_SWEEP_NS
from reeds_ros.log.frames import parse_frame
from reeds_ros.log.image_messages import image_message
from reeds_ros.log.messages import RADAR_SPOKES, serialize
from reeds_ros.log.reaches import Reaches
from reeds_ros.log.streams import MAX_STAMP_NS
from reeds_ros.presets.pixels import Form
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.live.streams import LiveArrays, LiveCamera, LiveStream
from reeds_ros.replay.plan import Casting
from reeds_ros.sensors.halo_turns import MAX_TURN_NS


class Topics(Protocol):
    """A node's publishers. `subscribed` are the topics that someone listens to."""

    subscribed: frozenset[str]

    def advertise(self, topic: str, type_name: str, *, latched: bool = False) -> str | None:
        """Returns why it cannot be published, if it cannot."""

    def publish(self, topic: str, data: bytes) -> None: ...


class Cue(NamedTuple):
    """`play` returns whether it reached anyone."""

    clock_ns: int
    play: Callable[[], bool]


class Track:
    """A stream that is published as it is stored, if `as_stored`, and lent if it is `live`."""

    def __init__(
        self, topics: Topics, topic: str, live: LiveStream | None, *, as_stored: bool
    ) -> None:
        self.topic, self.live = topic, live
        self._topics = topics
        self._stored_topic = topic if as_stored else ""
        self.published = {self._stored_topic}

    @property
    def is_wanted(self) -> bool:
        is_borrowed = bool(self.live and self.live.inboxes)
        return is_borrowed or not self.published.isdisjoint(self._topics.subscribed)

    def begin(self, from_ns: int, end_ns: int) -> tuple[int, int]:
        """Returns the log times to read, for all cues from `from_ns` on."""
        return from_ns, end_ns

    def messages(self, run: Run, span_ns: tuple[int, int]) -> Iterator[Message]:
        return run.messages([self.topic], *span_ns)

    def cues(self, message: Message) -> list[Cue]:
        return [Cue(message.stamp_ns, partial(self._play_message, message))]

    def last_cues(self) -> list[Cue]:
        return []

    def relay(self, message: Message) -> None:
        """Plays a message at once, which came from another player."""
        for cue in self.cues(message):
            cue.play()

    def _play_message(self, message: Message) -> bool:
        if self.live:
            self.live.offer(message)
        return self._play_stored(message) or bool(self.live and self.live.inboxes)

    def _play_stored(self, message: Message) -> bool:
        return self._publish(self._stored_topic, lambda: bytes(message.data))

    def _publish(self, topic: str, make: Callable[[], bytes]) -> bool:
        if is_subscribed := topic in self._topics.subscribed:
            self._topics.publish(topic, make())
        return is_subscribed


class ArrayTrack(Track):
    """A lidar or a radar. Its clouds or scans go to `decoded_topic` too, unless that is empty."""

    def __init__(
        self,
        topics: Topics,
        live: LiveArrays,
        casting: Casting,
        decoded_topic: str,
        *,
        as_stored: bool,
    ) -> None:
        super().__init__(topics, live.topic, live, as_stored=as_stored)
        self._arrays, self._start_ns, self._decoded_topic = live, casting.start_ns, decoded_topic
        self._end_ns, self._run_end_ns = MAX_STAMP_NS, casting.run.end_ns
        self._reader = live.new_reader()
        self.published.add(decoded_topic)

    def begin(self, from_ns: int, end_ns: int) -> tuple[int, int]:
        self._reader, self._end_ns = self._arrays.new_reader(), end_ns
        if self._arrays.type == RADAR_SPOKES:
            return from_ns - MAX_TURN_NS, end_ns + MAX_TURN_NS
        return max(self._start_ns, from_ns - MAX_SWEEP_NS), end_ns

    def cues(self, message: Message) -> list[Cue]:
        is_decoded = self._arrays.inboxes or self._decoded_topic in self._topics.subscribed
        arrays = self._reader.add(message) if is_decoded else []
        stored = [Cue(message.stamp_ns, partial(self._play_stored, message))]
        return stored * (message.stamp_ns <= self._end_ns) + self._cues(arrays)

    def last_cues(self) -> list[Cue]:
        return self._cues(self._reader.flush())

    def _cues(self, arrays: list[StoredArray]) -> list[Cue]:
        if self._arrays.type == RADAR_SPOKES:
            # The last turn can start within the stream's last message.
            last_ns = self._end_ns if self._end_ns < self._run_end_ns else MAX_STAMP_NS
            arrays = [turn for turn in arrays if self._start_ns <= turn.stamp_ns <= last_ns]
        return [Cue(array.end_ns, partial(self._play_array, array)) for array in arrays]

    def _play_array(self, array: StoredArray) -> bool:
        offer = self._arrays.offer_array(array)
        is_published = self._publish(self._decoded_topic, lambda: serialize(offer.message()))
        return is_published or bool(self._arrays.inboxes)


class CameraTrack(Track):
    """Its frames go to `decoded_topic` and their camera info to `info_topic`, unless empty."""

    def __init__(
        self,
        topics: Topics,
        live: LiveCamera,
        casting: Casting,
        decoded_topic: str,
        info_topic: str,
        *,
        as_stored: bool,
    ) -> None:
        super().__init__(topics, live.topic, live, as_stored=as_stored)
        self._camera, self._casting = live, casting
        self._decoded_topic, self._info_topic = decoded_topic, info_topic
        self.published |= {decoded_topic, info_topic}
        source = live.format
        self._form = Form(
            (source.width, source.height), source.layout, 8 if source.bit_depth == 8 else 16
        )
        self.frames_without_key = 0
        self._from_ns, self._relayed_ns, self._next_sequence = 0, 0, -1
        self._reaches: Reaches | None = None

    def begin(self, from_ns: int, end_ns: int) -> tuple[int, int]:
        self._from_ns, self._reaches = from_ns, None
        if self._camera.independent:
            return from_ns, end_ns
        return min(from_ns, self._casting.run.key_frame_ns(self.topic, from_ns)), end_ns

    def cues(self, message: Message) -> list[Cue]:
        stored = parse_frame(message)
        if message.stamp_ns < self._from_ns:
            self._camera.offer_frame(stored, None)
            return []
        return [Cue(message.stamp_ns, partial(self._play_frame, stored))]

    def relay(self, message: Message) -> None:
        stored = parse_frame(message)
        if self._camera.independent or stored.key_frame or stored.sequence == self._next_sequence:
            self._next_sequence = stored.sequence + 1
            self._show(stored, self._relayed_reach(stored))
        else:
            self.frames_without_key += 1

    def _play_frame(self, stored: StoredFrame) -> bool:
        return self._show(stored, self._reach(stored))

    def _show(self, stored: StoredFrame, reach: Reach) -> bool:
        camera, form = self._camera, self._form
        is_decoded = self._decoded_topic in self._topics.subscribed
        offer, borrowers = camera.offer_frame(stored, reach, form if is_decoded else None)

        def image() -> bytes:
            return image_message(
                stored.stamp_ns, stored.frame_id, offer.pixels(form), form.encoding
            )

        return any(
            [
                borrowers,
                self._publish(
                    self._info_topic, partial(camera_info, camera.camera, stored.stamp_ns)
                ),
                is_decoded and self._publish(self._decoded_topic, image),
                self._play_stored(stored.message),
            ]
        )

    def _relayed_reach(self, stored: StoredFrame) -> Reach:
        if self._casting.timing.goes_by_headers(self.topic):  # its log time did not come with it
            return self._camera.guess_reach(stored.stamp_ns)
        if stored.stamp_ns < self._relayed_ns:
            self._reaches = None
        self._relayed_ns = stored.stamp_ns
        return self._reach(stored)

    def _reach(self, stored: StoredFrame) -> Reach:
        """As in an evaluation, so that a rate takes the same frames."""
        timing, logged_ns = self._casting.timing, stored.message.stamp_ns
        if not any(inbox.rate_hz for inbox in self._camera.inboxes):
            self._reaches = None
            return Reach(0, 0)
        self._reaches = self._reaches or Reaches(timing, self.topic, logged_ns)
        return self._reaches.of(
            stored.stamp_ns if timing.goes_by_headers(self.topic) else logged_ns
        )
