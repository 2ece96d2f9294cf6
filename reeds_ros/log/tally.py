"""The running account of one stream in one bag. All of it can be saved in a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from reeds_ros.log.bag_metadata import Topic
from reeds_ros.log.manifest import GapTotals, StreamEntry, StreamHash, add_to_totals
from reeds_ros.log.messages import nanoseconds
from reeds_ros.log.streams import RateMeter


@dataclass
class Tally:
    topic: Topic
    messages: int = 0
    key_frames: int = 0
    lost: int = 0
    lost_since_last: int = 0
    start_ns: int = 0
    end_ns: int = 0
    gaps: dict[str, GapTotals] = field(default_factory=dict)
    gaps_end_ns: int = 0
    rate: RateMeter = field(default_factory=RateMeter)
    stored_hash: StreamHash = field(default_factory=StreamHash)

    @property
    def produced(self) -> int:
        return self.messages + self.lost

    @property
    def lost_packets(self) -> int:
        return sum(totals.packets for totals in self.gaps.values())

    def add(self, stamp_ns: int, parts: Sequence[bytes | memoryview], key_frame: bool) -> None:
        self.stored_hash.add(stamp_ns, *parts)
        self.count(stamp_ns)
        self.key_frames += key_frame

    def count(self, stamp_ns: int) -> None:
        """Of a message whose bytes are not at hand."""
        self.rate.add(stamp_ns, self.lost_since_last)
        self.lost_since_last = 0
        if not self.messages:
            self.start_ns = stamp_ns
        self.end_ns = stamp_ns
        self.messages += 1

    def add_loss(self, count: int) -> None:
        self.lost += count
        self.lost_since_last += count

    def add_gap(self, gap: Any) -> None:  # noqa: ANN401
        """`gap` has the fields of Gap.msg."""
        self.add_loss(int(gap.count))
        add_to_totals(self.gaps, gap)
        self.gaps_end_ns = max(self.gaps_end_ns, nanoseconds(gap.end))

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
            gaps=self.gaps,
            gaps_end_ns=self.gaps_end_ns,
            start_ns=self.start_ns,
            end_ns=self.end_ns,
            rate_hz=self.rate.rate_hz,
            latched=self.topic.latched,
            stored_hash=self.stored_hash.hexdigest,
            content_hash=content_hash or self.stored_hash.hexdigest,
        )
