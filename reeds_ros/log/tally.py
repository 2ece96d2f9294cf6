"""The running account of one stream in one bag. All of it can be saved in a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reeds_ros.log.bag_metadata import Topic
from reeds_ros.log.manifest import StreamEntry, StreamHash
from reeds_ros.log.streams import RateMeter


@dataclass
class Tally:
    topic: Topic
    messages: int = 0
    key_frames: int = 0
    lost: int = 0
    lost_packets: int = 0
    lost_since_last: int = 0
    start_ns: int = 0
    end_ns: int = 0
    rate: RateMeter = field(default_factory=RateMeter)
    stored_hash: StreamHash = field(default_factory=StreamHash)

    @property
    def produced(self) -> int:
        return self.messages + self.lost

    def add(self, stamp_ns: int, parts: Sequence[bytes | memoryview], key_frame: bool) -> None:
        self.stored_hash.add(stamp_ns, *parts)
        self.rate.add(stamp_ns, self.lost_since_last)
        self.lost_since_last = 0
        if not self.messages:
            self.start_ns = stamp_ns
        self.end_ns = stamp_ns
        self.messages += 1
        self.key_frames += key_frame

    def add_loss(self, count: int, packets: int = 0) -> None:
        self.lost += count
        self.lost_since_last += count
        self.lost_packets += packets

    def missing_before(self, sequence: int) -> int:
        """How many messages before the one with this MCAP sequence number are not accounted for."""
        return (sequence - self.produced - 1 + 2**31) % 2**32 - 2**31

    def entry(self, content_hash: str | None = None) -> StreamEntry:
        return StreamEntry(
            type=self.topic.type,
            produced=self.produced,
            messages=self.messages,
            key_frames=self.key_frames,
            lost_packets=self.lost_packets,
            start_ns=self.start_ns,
            end_ns=self.end_ns,
            rate_hz=self.rate.rate_hz,
            latched=self.topic.latched,
            stored_hash=self.stored_hash.hexdigest,
            content_hash=content_hash or self.stored_hash.hexdigest,
        )
