"""Makes a bag whole, in place, after a crash or a power cut.

All that follows the first damage is moved to a work folder, and written back from there. A plan in
that folder lets a recovery that was itself cut short start again.
"""

import math
import os
import shutil
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from reeds_ros.errors import DataError
from reeds_ros.log.bag_metadata import METADATA_FILE
from reeds_ros.log.bag_writer import SEGMENT_BYTES, BagState, BagWriter
from reeds_ros.log.bags import is_own_bag
from reeds_ros.log.checkpoints import (
    CHECKPOINTS_FILE,
    append_checkpoint,
    checkpoints_are_whole,
    read_checkpoints,
)
from reeds_ros.log.documents import FORMAT, NewerFormatError, read_text, read_yaml, yaml_text
from reeds_ros.log.durability import SPARE_FILE, WORK_FOLDER, locked, placeholder
from reeds_ros.log.files import replace_file, sync_path, sync_tree
from reeds_ros.log.manifest import (
    MANIFEST_FILE,
    Manifest,
    StreamEntry,
    read_manifest,
    segment_name,
    text_hash,
)
from reeds_ros.log.mcap_scan import Declaration, FoundChunk, scan
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import GAP, GAPS_TOPIC, deserialize
from reeds_ros.log.parts import absent_bag, bag_names, never_begun
from reeds_ros.log.retracing import (
    Channels,
    Retraced,
    ends_as_written,
    reads_as_written,
    retrace,
    segment_numbers,
)
from reeds_ros.log.run_files import RUN_FILE, RunFile
from reeds_ros.log.salvage import Salvage
from reeds_ros.log.set_aside import copy_range, set_aside
from reeds_ros.log.streams import Stream
from reeds_ros.log.tally import Tally

_PLAN_FILE, _MOVED_FILE = "plan.yaml", "moved"


@dataclass(frozen=True)
class Recovery:
    """`lost` counts the messages in the gaps that it wrote. `set_aside` hold the unusable bytes."""

    folder: Path
    repaired: bool
    stored: int
    lost: int = 0
    set_aside: tuple[Path, ...] = ()


class _Plan(BaseModel):
    """The bag is intact up to `offset` in `segment`. `known` is what it once held."""

    format: Literal[1]
    segment: int
    offset: int
    known: dict[str, StreamEntry]


def recover_run(
    path: Path, progress: Callable[[float], None] | None = None, *, thorough: bool = False
) -> tuple[list[Recovery], list[DataError]]:
    """Of a run or one bag: each bag's recovery, and why the other bags could not have one.

    A crash harms only the end of a bag. If `thorough`, damage is looked for in all of it.
    """
    if (path / RUN_FILE).exists() or (path / "bags").is_dir():
        names = bag_names(path, read_yaml(path / RUN_FILE, RunFile))
        folders = [path / "bags" / name for name in sorted(names)]
    elif path.is_dir() and is_own_bag(path):
        folders = [path]
    elif path.exists():
        raise DataError(path, "is neither a run nor the folder of a bag that reeds_ros wrote")
    else:
        raise DataError(path, "there is no such run or bag")
    recoveries, faults = [], []
    for number, folder in enumerate(folders, 1):
        try:
            recoveries.append(
                recover_bag(folder, check_bytes=math.inf if thorough else 2 * SEGMENT_BYTES)
            )
        except DataError as error:
            faults.append(error)
        if progress:
            progress(number / len(folders))
    return recoveries, faults


def recover_bag(folder: Path, *, check_bytes: float = 0) -> Recovery:
    """Does nothing to a closed bag that is whole, and refuses one that is being written.

    Of a closed bag it checks each segment's ending, and the chunks in the last `check_bytes`.
    """
    try:
        if never_begun(folder):
            folder.resolve().mkdir()
        if not folder.is_dir():
            raise absent_bag(folder)
        with locked(folder, "the bag is still being recorded or recovered, so it is left alone"):
            return _recover(folder, check_bytes)
    except OSError as error:
        cause = f"cannot be recovered: {error.strerror}. Nothing was lost; mend that and try again"
        raise DataError(folder, cause) from error


def stored_so_far(folder: Path) -> dict[str, Stream]:
    """A bag's streams, closed or not. It reads no large message, and changes nothing."""
    if not folder.is_dir():
        return {}
    if manifest := _manifest(folder):
        return {topic: entry.stream(topic) for topic, entry in manifest.streams.items()}
    first, tallies = _last_checkpoint(folder)
    channels = Channels(tallies.values())
    for number in segment_numbers(folder):
        for found in scan(folder / segment_name(number), skim=True) if number >= first else ():
            if isinstance(found, Declaration):
                channels.add(found.record)
                tallies = {topic.name: Tally(topic) for topic in channels.topics()} | tallies
            elif isinstance(found, FoundChunk) and not found.repeats:
                _count(found, tallies)
    return {topic: tally.entry().stream(topic) for topic, tally in sorted(tallies.items())}


def _count(chunk: FoundChunk, tallies: dict[str, Tally]) -> None:
    by_channel = {tally.topic.id: tally for tally in tallies.values()}
    for channel, sequence, stamp_ns, data in chunk.messages:
        if not (tally := by_channel.get(channel)):
            continue
        if (missing := tally.missing_before(sequence)) > 0:
            tally.add_loss(missing)
        tally.count(stamp_ns)
        if (tally.topic.name, tally.topic.type) == (GAPS_TOPIC, GAP) and data:
            gap = deserialize(data, GAP)
            if gap.topic in tallies:
                tallies[gap.topic].add_gap(gap)


def _last_checkpoint(folder: Path) -> tuple[int, dict[str, Tally]]:
    """How many segments it covers, and its accounts."""
    for count, (checkpoint, _) in deque(enumerate(read_checkpoints(folder), 1), maxlen=1):
        return count, {tally.topic.name: tally for tally in checkpoint.streams}
    return 0, {}


def _manifest(folder: Path) -> Manifest | None:
    """None if it is missing or torn."""
    try:
        return read_manifest(folder)
    except NewerFormatError:
        raise
    except DataError:
        return None


def _recover(folder: Path, check_bytes: float) -> Recovery:
    if any(folder.glob("[!.]*")) and not is_own_bag(folder):
        raise DataError(folder, "the bag was not written by reeds_ros, so it is left alone")
    work, retraced = folder / WORK_FOLDER, None
    if not (work / _PLAN_FILE).exists():
        manifest = _manifest(folder)
        damaged = _first_damaged(folder, manifest, check_bytes) if manifest else None
        shutil.rmtree(work, ignore_errors=True)
        if manifest and damaged is None and _documents_are_whole(folder, manifest):
            return Recovery(folder, False, sum(s.messages for s in manifest.streams.values()))
        retraced = retrace(folder, 0 if math.isinf(check_bytes) and not manifest else damaged)
        _make_plan(folder, manifest, retraced)
    plan = read_yaml(work / _PLAN_FILE, _Plan)
    _cut(folder, plan)
    recovery = _write_back(folder, plan, _resume(folder, plan, retraced or retrace(folder)))
    for number in segment_numbers(folder):
        sync_path(folder / segment_name(number))
    for path in (folder / name for name in (CHECKPOINTS_FILE, METADATA_FILE, MANIFEST_FILE, ".")):
        if path.exists():
            sync_path(path)
    (work / _PLAN_FILE).unlink()
    sync_path(work)
    shutil.rmtree(work)
    placeholder(folder.resolve()).unlink(missing_ok=True)
    return recovery


def _first_damaged(folder: Path, manifest: Manifest, check_bytes: float) -> int | None:
    remaining = sum(entry.size for entry in manifest.segments)
    for number, entry in enumerate(manifest.segments):
        path, remaining = folder / segment_name(number), remaining - entry.size
        if not ends_as_written(path, entry):
            return number
        if remaining < check_bytes and not reads_as_written(path, entry):
            return number
    return None


def _documents_are_whole(folder: Path, manifest: Manifest) -> bool:
    with suppress(DataError):
        metadata_hash = text_hash(read_text(folder / METADATA_FILE))
        return metadata_hash == manifest.metadata_hash and checkpoints_are_whole(
            folder, manifest.segments
        )
    return False


def _make_plan(folder: Path, manifest: Manifest | None, retraced: Retraced | None) -> None:
    vouched, tallies = _last_checkpoint(folder)
    numbers = segment_numbers(folder)
    # A crash can cost only the end. A file gone from the middle is more likely mislaid.
    for number in sorted(set(range(min(vouched, max(numbers, default=0)))) - set(numbers)):
        cause = (
            "the file is missing; put it back, or to give it up as lost, put an empty file there"
        )
        raise DataError(folder / segment_name(number), cause)
    known = manifest.streams if manifest else {name: t.entry() for name, t in tallies.items()}
    segment, offset = 0, 0
    if retraced:
        segment, offset = len(retraced.state.closed), retraced.state.segment.size
    work, damaged = folder / WORK_FOLDER, folder / segment_name(segment)
    (folder / SPARE_FILE).unlink(missing_ok=True)
    work.mkdir()
    if damaged.exists():
        copy_range(damaged, (offset, damaged.stat().st_size), work / damaged.name)
    later = sum((folder / segment_name(n)).stat().st_size for n in numbers if n > segment)
    if later > (free := shutil.disk_usage(folder).free):
        shutil.rmtree(work)
        cause = f"what follows the damage needs {later:,} free bytes to be rewritten, not {free:,}"
        raise DataError(damaged, cause, place=f"byte {offset}")
    sync_tree(folder)
    plan = _Plan(format=FORMAT, segment=segment, offset=offset, known=known)
    replace_file(work / _PLAN_FILE, yaml_text(plan.model_dump()))


def _cut(folder: Path, plan: _Plan) -> None:
    """Leaves only the intact start in the bag's own files."""
    work = folder / WORK_FOLDER
    for name in (MANIFEST_FILE, METADATA_FILE):
        (folder / name).unlink(missing_ok=True)
    moved = (work / _MOVED_FILE).exists()
    for name in (segment_name(n) for n in segment_numbers(folder) if n > plan.segment):
        if moved:  # then an earlier try wrote this one
            (folder / name).unlink()
        else:
            (folder / name).rename(work / name)
    sync_path(folder)
    replace_file(work / _MOVED_FILE, "")
    if plan.offset:
        os.truncate(folder / segment_name(plan.segment), plan.offset)
    else:
        (folder / segment_name(plan.segment)).unlink(missing_ok=True)


def _resume(folder: Path, plan: _Plan, retraced: Retraced | None) -> BagState:
    reached = (len(retraced.state.closed), retraced.state.segment.size) if retraced else (0, 0)
    if reached != (plan.segment, plan.offset):
        cause = f"was damaged again during a recovery; the rest of the bag is in {WORK_FOLDER}"
        raise DataError(folder / segment_name(reached[0]), cause, place=f"byte {reached[1]}")
    if retraced and retraced.checkpoint_bytes:
        os.truncate(folder / CHECKPOINTS_FILE, retraced.checkpoint_bytes)
    else:
        (folder / CHECKPOINTS_FILE).unlink(missing_ok=True)
    if retraced is None:
        return BagState(McapWriter(folder / segment_name(0)))
    for line in retraced.checkpoints:
        append_checkpoint(folder, line)
    retraced.state.segment.retracing = False
    return retraced.state


def _write_back(folder: Path, plan: _Plan, state: BagState) -> Recovery:
    work = folder / WORK_FOLDER
    pieces = {number: work / segment_name(number) for number in segment_numbers(work)}
    writer = BagWriter(folder, from_state=state)
    salvage = Salvage(writer, state, pieces.values())
    kept: list[Path] = []
    for number, piece in pieces.items():
        base = plan.offset if number == plan.segment else 0
        kept += set_aside(folder, piece, salvage.write_back(piece), base)
    salvage.settle(plan.known)
    writer.close()
    stored = sum(tally.messages for tally in state.tallies.values())
    return Recovery(folder, True, stored, salvage.lost, tuple(kept))
