"""Stores the topics of another ROS driver as they come. Its node does the subscribing."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat

from reeds_ros.drivers.driver import POLL_S, Context, Driver, LinkError
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import Output, Sink
from reeds_ros.log.header_stamps import header_stamp_ns
from reeds_ros.log.messages import GAPS_TOPIC, MARKS_TOPIC
from reeds_ros.sensors.ais import may_hold_ais

# Pixels and points would look like a sentence by chance, every few minutes.
_NOT_SCREENED = {f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "PointCloud2")}
# A stamp further than this from its arrival is on some other clock.
_PLAUSIBLE_NS = 60 * 10**9
_MAX_WAITING = 1000
_MAX_WAITING_BYTES = 256 << 20


def _topic_name(topic: str) -> str:
    topic = "/" + topic.removeprefix("/")
    if not all(word.isascii() and word.isidentifier() for word in topic[1:].split("/")):
        raise ValueError("should be a topic's name, such as /camera/depth/image_raw")
    if topic in (GAPS_TOPIC, MARKS_TOPIC):
        raise ValueError("is a name that runs keep for themselves")
    return topic


class TopicsSettings(DeviceSettings):
    topics: list[Annotated[str, AfterValidator(_topic_name)]] = Field(min_length=1, max_length=100)
    megabytes_per_s: PositiveFloat = 1.0

    @property
    def bytes_per_s(self) -> float:
        return self.megabytes_per_s * 1e6

    def claims(self) -> list[str]:
        return [f"the topic {topic}" for topic in self.topics]


@dataclass
class _Source:
    output: Output
    has_header: bool
    sequence: int | None = None
    arrival_ns: int = 0
    overflow: int = 0


class Topics(Driver[TopicsSettings]):
    """`add`, `take` and `problems` are the node's, and are used from its thread."""

    Settings = TopicsSettings
    silence_s = None

    def __init__(self, name: str, settings: TopicsSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        # Why a topic gives nothing just now.
        self.problems = dict.fromkeys(settings.topics, "has no publisher")
        self.outputs += [Output(topic, "", published=False) for topic in self.problems]
        self._sources: dict[str, _Source] = {}
        self._waiting: deque[Callable[[], None]] = deque()
        self._waiting_bytes = 0
        self._changed = threading.Condition()

    def add(self, output: Output, *, has_header: bool) -> None:
        """Says what a topic has turned out to carry."""
        self._sources[output.topic] = _Source(output, has_header)
        self.outputs[[each.topic for each in self.outputs].index(output.topic)] = output

    def take(self, topic: str, data: bytes, arrival_ns: int, sequence: int | None) -> None:
        """`sequence` is the publisher's count, if the topic has only one publisher."""
        source = self._sources[topic]
        missed = sequence - source.sequence - 1 if sequence and source.sequence else 0
        span_ns = source.arrival_ns or arrival_ns, arrival_ns
        source.sequence, source.arrival_ns = sequence, arrival_ns
        with self._changed:
            lost, source.overflow = max(missed, 0) + source.overflow, 0
            if len(self._waiting) >= _MAX_WAITING or self._waiting_bytes > _MAX_WAITING_BYTES:
                source.overflow = lost + 1
                return
            if lost:
                cause = "not received from the topic"
                self._waiting.append(partial(self.sink.gap, source.output, span_ns, lost, cause))
            self._waiting.append(partial(self._store, source, data, arrival_ns))
            self._waiting_bytes += len(data)
            self._changed.notify()

    def connect(self) -> None:
        if len(self.problems) == len(self.outputs):
            raise LinkError(self.warning or "")

    def poll(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, POLL_S)
        heard = self._drain()
        self.connect()
        return heard

    def disconnect(self) -> None:
        self._drain()
        with self._changed:
            for source in self._sources.values():
                if source.overflow:
                    span_ns = source.arrival_ns, time.time_ns()
                    self.sink.gap(source.output, span_ns, source.overflow, "the queue was full")
                    source.overflow = 0

    @property
    def warning(self) -> str | None:
        return "; ".join(f"{topic} {why}" for topic, why in dict(self.problems).items()) or None

    def advice(self) -> str:
        return "start its own ROS driver, with the same ROS_DOMAIN_ID, and check the topics' names"

    def _drain(self) -> bool:
        with self._changed:
            waiting, self._waiting, self._waiting_bytes = self._waiting, deque(), 0
        for each in waiting:
            each()
        return bool(waiting)

    def _store(self, source: _Source, data: bytes, arrival_ns: int) -> None:
        output, stamp_ns = source.output, arrival_ns
        if output.type not in _NOT_SCREENED and may_hold_ais(data):
            self.sink.gap(output, (stamp_ns, stamp_ns), 1, "withheld: it may name a ship")
            return
        own_ns = header_stamp_ns(data) if source.has_header else None
        if own_ns is not None and abs(own_ns - arrival_ns) < _PLAUSIBLE_NS:
            stamp_ns = own_ns
        self.sink.write(output, stamp_ns, data)
