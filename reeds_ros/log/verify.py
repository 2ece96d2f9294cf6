"""Reads a whole run, and checks every checksum, count and id against what it holds."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.log.bag_metadata import METADATA_FILE
from reeds_ros.log.bag_writer import MAX_SEGMENT_CHUNKS
from reeds_ros.log.bags import Bag
from reeds_ros.log.checkpoints import CHECKPOINTS_FILE, checkpoints_are_whole
from reeds_ros.log.documents import read_text
from reeds_ros.log.frames import StoredFrame, describe, parse_frame
from reeds_ros.log.key_frames import CODED_TYPES, is_key_frame
from reeds_ros.log.losses import read_gap
from reeds_ros.log.manifest import (
    MANIFEST_FILE,
    GapTotals,
    Manifest,
    StreamHash,
    add_to_totals,
    content_id,
    text_hash,
)
from reeds_ros.log.messages import ENCODED_FRAME, GAP, GAPS_TOPIC
from reeds_ros.log.run import Run
from reeds_ros.log.run_files import RUN_FILE, read_calibration
from reeds_ros.log.streams import Message
from reeds_ros.log.versions import check_version
from reeds_ros.truth import read_truth


def verify_run(run: Run, progress: Callable[[float], None] | None = None) -> list[DataError]:
    """The first fault of each bag and of each version; none if the run is whole."""
    total, done = sum(stream.messages for stream in run.streams.values()), 0

    def count() -> None:
        nonlocal done
        done += 1
        if progress and done % 16 == 0:
            progress(done / total)

    checks: list[Callable[[], None]] = [partial(verify_bag, bag, count) for bag in run._bags]
    checks += [partial(_check_version, folder, read_calibration) for folder in run._calibrations]
    checks += [partial(_check_version, folder, read_truth) for folder in run._truths]
    checks += [partial(check_version, folder) for folder in run._labels]
    faults = list(missing_parts(run))
    for check in checks:
        try:
            check()
        except DataError as error:
            faults.append(error)
    return faults


def verify_bag(bag: Bag, on_message: Callable[[], None] = lambda: None) -> None:
    """Raises DataError. Another program's bag has only its counts and its own checksums."""
    ledgers = {topic: _Ledger() for topic in bag.streams}
    starts = _SegmentStarts(bag)
    for message in bag.messages(bag.streams.keys()):
        if bag.manifest:
            starts.check(message)
            ledgers[message.topic].add(message)
            if (message.topic, message.type) == (GAPS_TOPIC, GAP):
                _enter_gap(message, ledgers)
        on_message()
    for segment in bag.segments:
        segment.check_rest()
    if bag.manifest:
        _check_manifest(bag.path, bag.manifest, ledgers)


class _SegmentStarts:
    """Segments start on the key frames of the bag's coded frames, or else of its only video."""

    def __init__(self, bag: Bag) -> None:
        coded = [stream for stream in bag.streams.values() if stream.type in CODED_TYPES]
        coded = [stream for stream in coded if stream.type == ENCODED_FRAME or len(coded) == 1]
        self._topic = coded[0].topic if coded else None
        self._begun = False
        entries = bag.manifest.segments if bag.manifest else []
        self._excused = {
            segment.path
            for segment, before in zip(bag.segments[1:], entries, strict=False)
            if before.chunks >= MAX_SEGMENT_CHUNKS
        }

    def check(self, message: Message) -> None:
        if message.topic != self._topic:
            return
        # Video from another program's topic is joined wherever it happens to be.
        excused = message.path in self._excused if self._begun else message.type != ENCODED_FRAME
        if not excused and not is_key_frame(message.type, message.data):
            raise message.error("the segment does not start with a key frame")
        self._excused.add(message.path)
        self._begun = True


@dataclass
class _Ledger:
    """One stream's account. Each message's sequence number says how many were lost before it."""

    stored: int = 0
    lost: int = 0
    gaps: dict[str, GapTotals] = field(default_factory=dict)
    stored_hash: StreamHash = field(default_factory=StreamHash)
    gap_counts: list[int] = field(default_factory=list)
    # At each jump in the numbers: the total lost so far, and the fault if no gap explains it.
    jumps: deque[tuple[int, DataError]] = field(default_factory=deque)
    previous: StoredFrame | None = None

    def add(self, message: Message) -> None:
        self.stored += 1
        self.stored_hash.add(message.stamp_ns, message.data)
        skipped = (message._sequence - self.stored - self.lost) % 2**32
        if skipped:
            self.lost += skipped
            self.jumps.append((self.lost, message.error(_unexplained(skipped))))
        if message.type == ENCODED_FRAME:
            self._add_frame(parse_frame(message), skipped)

    def check_gaps(self) -> None:
        total = 0
        for count in self.gap_counts:
            total += count
            if self.jumps and self.jumps[0][0] == total:
                self.jumps.popleft()
        if self.jumps:
            raise self.jumps[0][1]

    def _add_frame(self, frame: StoredFrame, skipped: int) -> None:
        message, previous, self.previous = frame.message, self.previous, frame
        if previous and frame.sequence - previous.sequence - 1 > skipped:
            raise message.error(_unexplained(frame.sequence - previous.sequence - 1 - skipped))
        if previous and frame.format != previous.format:
            formats = f"{describe(previous.format)} to {describe(frame.format)}"
            raise message.error(f"the frames change from {formats}")


def _unexplained(count: int) -> str:
    return f"{count} messages are missing before this one, and no gap accounts for them"


def _enter_gap(message: Message, ledgers: dict[str, _Ledger]) -> None:
    gap = read_gap(message)
    if gap.topic not in ledgers:
        raise message.error(f"the gap is of {gap.topic}, which is not in this bag")
    ledgers[gap.topic].gap_counts.append(gap.count)
    add_to_totals(ledgers[gap.topic].gaps, gap)


def _check_manifest(folder: Path, manifest: Manifest, ledgers: dict[str, _Ledger]) -> None:
    path = folder / MANIFEST_FILE
    for topic, entry in manifest.streams.items():
        ledger = ledgers[topic]
        ledger.check_gaps()
        if entry.produced != ledger.stored + (lost := sum(ledger.gap_counts)):
            cause = f"{entry.produced} were produced, but {ledger.stored} stored and {lost} in gaps"
            raise DataError(path, cause, place=topic)
        packets = sum(totals.packets for totals in ledger.gaps.values())
        if (entry.gaps, entry.lost_packets) != (ledger.gaps, packets):
            raise DataError(path, "the totals are not those of the stored gaps", place=topic)
        if entry.stored_hash != ledger.stored_hash.hexdigest:
            raise DataError(path, "the messages are not those that were written", place=topic)
    if manifest.content_id != content_id(manifest.streams):
        raise DataError(path, "the content id is not that of the streams", place="key content_id")
    if manifest.metadata_hash != text_hash(read_text(folder / METADATA_FILE)):
        raise DataError(folder / METADATA_FILE, "is corrupt or was changed: it has another hash")
    if not checkpoints_are_whole(folder, manifest.segments):
        raise DataError(
            folder / CHECKPOINTS_FILE, "is missing or corrupt; `reeds recover` renews it"
        )


def _check_version(folder: Path, read: Callable[[Path], object]) -> None:
    check_version(folder)
    read(folder)


def missing_parts(run: Run) -> Iterator[DataError]:
    """The bags, hosts, streams and versions that the run should have, and has not."""
    yield from run._unopened
    for bag in run._bags:
        yield from bag.flaws
    for host in run.missing_hosts:
        cause = f"the part of the host {host} is missing; add it with `reeds offload`"
        yield DataError(run.path / "parts" / host, cause)
    for role, topic in run.roles.items():
        if topic not in run.streams and not run.missing_hosts and not run._unopened:
            place = f"key rig.roles.{role}"
            yield DataError(run.path / RUN_FILE, f"the run has no stream {topic}", place=place)
    for folders in (run._calibrations, run._truths, run._labels):
        for number, folder in enumerate(folders, 1):
            if int(folder.name) > number:
                yield DataError(folder.with_name(f"{number:04}"), "the version is missing")
                break
