"""Writes back what is intact after a bag's first damage, with gaps for what is known to be lost."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from reeds_ros.log import messages
from reeds_ros.log.bag_metadata import Topic
from reeds_ros.log.bag_writer import BagState, BagWriter
from reeds_ros.log.key_frames import is_key_frame
from reeds_ros.log.manifest import StreamEntry
from reeds_ros.log.mcap_scan import Declaration, FoundChunk, FoundMessage, scan
from reeds_ros.log.messages import GAP, GAPS_TOPIC, Definition
from reeds_ros.log.retracing import Channels
from reeds_ros.log.tally import Tally

CAUSE = "damaged on the disk, as by a crash or a power cut"

_LAST_TIME_NS = (1 << 31) * 10**9 - 1
_LOST_DEFINITION = Definition("# The definition was lost, with every message of this type.\n")


class Salvage:
    """`pieces` are the files that held the rest of the bag. `lost` sums the new gaps."""

    def __init__(self, writer: BagWriter, state: BagState, pieces: Iterable[Path]) -> None:
        self.lost = 0
        self._writer = writer
        self._state = state
        self._channels = Channels(state.tallies.values())
        # By topic: how many are unaccounted for up to a frame that was not kept, and its stamp.
        self._dropped: dict[str, tuple[int, int]] = {}
        for piece in pieces:  # a declaration that a hole took may come again later
            for found in scan(piece, skim=True):
                if isinstance(found, Declaration):
                    self._channels.add(found.record)
        for topic in self._channels.topics():
            if topic.name not in state.tallies:
                writer.add_stream(
                    topic.name, topic.type, latched=topic.latched, definition=topic.definition
                )

    def write_back(self, piece: Path) -> list[tuple[int, int]]:
        """Returns the ranges of the piece that were not understood, or not kept whole."""
        left, position = [], 0
        for found in scan(piece):
            if isinstance(found, FoundChunk) and not self._take_chunk(found):
                continue
            left.append((position, found.offset))
            position = max(position, found.end)
        left.append((position, piece.stat().st_size))
        return [(start, end) for start, end in left if start < end]

    def settle(self, known: Mapping[str, StreamEntry]) -> None:
        """Accounts for the streams' ends. `known` is what the bag once said of them."""
        tallies = self._state.tallies
        for topic, (count, stamp_ns) in self._dropped.items():
            self._lose(tallies[topic], count, stamp_ns)
        for topic, entry in known.items():
            if (topic, entry.type) == (GAPS_TOPIC, GAP):
                continue
            if topic not in tallies:
                definition = None if messages.typestore(entry.type) else _LOST_DEFINITION
                self._writer.add_stream(
                    topic, entry.type, latched=entry.latched, definition=definition
                )
            tally = tallies[topic]
            count = max(0, entry.produced - tally.produced)
            if (packets := max(0, entry.lost_packets - tally.lost_packets)) or count:
                self._lose(tally, count, entry.end_ns, entry.start_ns, packets)
            if entry.stored_hash == tally.stored_hash.hexdigest:
                self._writer.set_content_hash(topic, entry.content_hash)

    def _take_chunk(self, chunk: FoundChunk) -> bool:
        whole, take = True, self._take_repeat if chunk.repeats else self._take
        for message in chunk.messages:
            topic = self._channels.topic(message.channel)
            whole &= topic is not None and take(topic, message)
        return whole

    def _take_repeat(self, topic: Topic, message: FoundMessage) -> bool:
        """It stands in for an original that is lost, such as the calibration."""
        if self._state.latched.get(topic.name) != bytes(message.data):
            stamp_ns = max(message.stamp_ns, self._state.tallies[topic.name].end_ns)
            self._writer.write(topic.name, topic.type, stamp_ns, message.data)
        return True

    def _take(self, topic: Topic, message: FoundMessage) -> bool:
        if (topic.name, topic.type) == (GAPS_TOPIC, GAP):  # a lost gap shows as a jump elsewhere
            try:
                self._writer.copy_gap(message.stamp_ns, message.data)
            except ValueError:
                return False
            return True
        tally = self._state.tallies[topic.name]
        missing = tally.missing_before(message.sequence)
        key_frame = is_key_frame(topic.type, message.data)
        if missing < 0:
            return False
        if missing and not key_frame:
            self._dropped[topic.name] = missing + 1, message.stamp_ns
            return False
        # A repeat that stood in for its original may be stamped later than this.
        stamp_ns = max(message.stamp_ns, tally.end_ns)
        if missing:
            step_ns = (stamp_ns - tally.end_ns) // (missing + 1) if tally.messages else 0
            self._lose(tally, missing, stamp_ns - step_ns)
        self._dropped.pop(topic.name, None)
        self._writer.write_parts(
            topic.name, topic.type, stamp_ns, [message.data], key_frame=key_frame
        )
        return True

    def _lose(
        self, tally: Tally, count: int, last_ns: int, first_ns: int | None = None, packets: int = 0
    ) -> None:
        """`first_ns` is used only if nothing of the stream was stored before."""
        if tally.messages:
            first_ns = tally.end_ns + (last_ns - tally.end_ns) // max(count, 1)
        stamps = (last_ns if first_ns is None else first_ns, last_ns)
        start_ns, end_ns = sorted(min(stamp_ns, _LAST_TIME_NS) for stamp_ns in stamps)
        topic = tally.topic
        self._writer.write_gap(
            topic.name, topic.type, (start_ns, end_ns), count, CAUSE, packets=packets
        )
        self.lost += count
