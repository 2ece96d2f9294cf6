"""What folders and bags hold, in forms that the fault campaign can compare."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from faults_processes import expect
from mcap.exceptions import McapError
from mcap.records import Channel, Message
from mcap.stream_reader import StreamReader

from reeds_ros.log import open_run
from reeds_ros.log.verify import verify_run

# Topic, log time and bytes.
Stored = tuple[str, int, bytes]


def files(folder: Path) -> dict[str, bytes]:
    """Hidden ones too."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def expect_same(found: Mapping[str, object], oracle: Mapping[str, object], what: str) -> None:
    keys = sorted(found.keys() | oracle.keys())
    differing = [k for k in keys if k not in found or k not in oracle or found[k] != oracle[k]]
    expect(not differing, f"{what} differs from the oracle in {', '.join(differing[:8])}")


def verified_messages(path: Path) -> list[Stored]:
    with open_run(path) as run:
        faults = verify_run(run)
        expect(not faults, f"the run does not verify: {faults}")
        return [(each.topic, each.stamp_ns, bytes(each.data)) for each in run.messages()]


def on_the_disk(run: Path) -> Iterator[Stored]:
    """The messages of all whole chunks, in open or cut segments too, by the `mcap` library."""
    for path in run.glob("bags/*/segment_*.mcap"):
        topics = {}
        with suppress(McapError, struct.error, ValueError, FileNotFoundError), path.open("rb") as f:
            for record in StreamReader(f, validate_crcs=True).records:
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Message):
                    yield topics[record.channel_id], record.log_time, record.data
