"""A bag's accounts at the end of each segment but the last, so that recovery starts from there."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from reeds_ros.log.bag_metadata import FileFacts
from reeds_ros.log.documents import MAX_DOCUMENT_BYTES
from reeds_ros.log.manifest import SegmentEntry, segment_name, text_hash
from reeds_ros.log.tally import Tally

CHECKPOINTS_FILE = "checkpoints.txt"


class Checkpoint(BaseModel):
    """`facts` and `segment` are of one segment. `streams` count from the start of the bag."""

    facts: FileFacts
    segment: SegmentEntry
    streams: list[Tally]

    def line(self) -> bytes:
        text = self.model_dump_json()
        return f"{text_hash(text)} {text}\n".encode()


def append_checkpoint(folder: Path, line: bytes) -> None:
    with (folder / CHECKPOINTS_FILE).open("ab") as file:
        file.write(line)


def read_checkpoints(folder: Path) -> Iterator[tuple[Checkpoint, int]]:
    """Each with the offset of its end, up to the first that is torn."""
    if not (folder / CHECKPOINTS_FILE).exists():
        return
    with (folder / CHECKPOINTS_FILE).open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES), b"")):
            stated, _, text = line.decode(errors="surrogateescape").partition(" ")
            if not text.endswith("\n") or stated != text_hash(text[:-1]):
                return
            try:
                checkpoint = Checkpoint.model_validate_json(text)
            except ValidationError:
                return
            if checkpoint.facts.name != segment_name(number):
                return
            yield checkpoint, file.tell()


def checkpoints_are_whole(folder: Path, segments: list[SegmentEntry]) -> bool:
    """Whether the file holds those of a closed bag with these segments, and nothing else."""
    found = [(checkpoint.segment, end) for checkpoint, end in read_checkpoints(folder)]
    path = folder / CHECKPOINTS_FILE
    size = path.stat().st_size if path.exists() else 0
    return [entry for entry, _ in found] == segments[:-1] and size == (found[-1][1] if found else 0)
