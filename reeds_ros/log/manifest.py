"""A bag's content.json: what it holds and its id, so that opening it reads no segment."""

import hashlib
import json
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import xxhash
from pydantic import BaseModel

from reeds_ros.errors import DataError
from reeds_ros.log.documents import read_text, validated
from reeds_ros.log.files import replace_file
from reeds_ros.log.streams import Stream
from reeds_ros.truth.text_files import parse_json

MANIFEST_FILE = "content.json"

_MAX_CAUSES, _MAX_CAUSE_LENGTH = 32, 200
_STAMP_AND_SIZE = struct.Struct("<QQ")


@dataclass
class GapTotals:
    """Of one stream's gaps with one cause. `estimated` counts gaps, as `gaps` does."""

    gaps: int = 0
    lost: int = 0
    packets: int = 0
    estimated: int = 0


def add_to_totals(by_cause: dict[str, GapTotals], gap: Any) -> None:  # noqa: ANN401
    """`gap` has the fields of Gap.msg. The number and length of the causes are bounded."""
    cause = gap.cause[:_MAX_CAUSE_LENGTH]
    if cause not in by_cause and len(by_cause) >= _MAX_CAUSES:
        cause = "other causes"
    totals = by_cause.setdefault(cause, GapTotals())
    totals.gaps += 1
    totals.lost += int(gap.count)
    totals.packets += int(gap.packets)
    totals.estimated += bool(gap.estimated)


class StreamEntry(BaseModel):
    """`stored_hash` covers the stored bytes. `content_hash` is the same for every codec."""

    type: str
    produced: int
    messages: int
    key_frames: int
    lost_packets: int
    gaps: dict[str, GapTotals]
    gaps_end_ns: int
    start_ns: int
    end_ns: int
    rate_hz: float | None
    latched: bool
    stored_hash: str
    content_hash: str

    def stream(self, topic: str) -> Stream:
        lost, span_ns = self.produced - self.messages, (self.start_ns, self.end_ns)
        losses = self.lost_packets, self.gaps_end_ns
        return Stream(topic, self.type, self.messages, lost, *span_ns, self.rate_hz, *losses)


class SegmentEntry(BaseModel):
    """`repeats` counts the latched messages repeated in its first chunk, which holds no other.

    `topics` are those with messages other than repeats.
    """

    size: int
    chunks: int
    topics: list[str]
    start_ns: int
    end_ns: int
    repeats: int
    summary_crc: int
    index_crc: int


class Manifest(BaseModel):
    format: Literal[1]
    content_id: str
    metadata_hash: str
    recovered: bool
    streams: dict[str, StreamEntry]
    segments: list[SegmentEntry]


@dataclass
class StreamHash:
    """A chain of XXH3-128 over each message's stamp, length and bytes. The digest is its state."""

    hexdigest: str = "0" * 32

    def add(self, stamp_ns: int, *parts: bytes | memoryview) -> None:
        head = _STAMP_AND_SIZE.pack(stamp_ns, sum(map(len, parts)))
        link = xxhash.xxh3_128(bytes.fromhex(self.hexdigest) + head)
        for part in parts:
            link.update(part)
        self.hexdigest = link.hexdigest()


def segment_name(number: int) -> str:
    return f"segment_{number}.mcap"


def text_hash(text: str) -> str:
    """The first 128 bits of SHA-256."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def content_id(streams: Mapping[str, StreamEntry]) -> str:
    return text_hash(
        "".join(
            f"{topic} {stream.type} {stream.messages} {stream.content_hash}\n"
            for topic, stream in sorted(streams.items())
        )
    )


def revision(content_ids: Iterable[str]) -> str:
    return text_hash("".join(f"{each}\n" for each in sorted(content_ids)))


def write_manifest(folder: Path, manifest: Manifest, *, sync: bool = False) -> None:
    content = manifest.model_dump()
    text = json.dumps({**content, "checksum": _checksum(content)}, indent=1)
    replace_file(folder / MANIFEST_FILE, text + "\n", sync=sync)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    try:
        content = parse_json(read_text(path))
    except json.JSONDecodeError as error:
        raise DataError(path, f"is corrupt: {error.msg}", place=f"line {error.lineno}") from error
    except ValueError as error:
        raise DataError(path, f"is corrupt: {error}") from error
    manifest = validated(path, content, Manifest)
    if content.pop("checksum", None) != _checksum(content):
        raise DataError(path, "is corrupt or was edited: it does not match its checksum")
    return manifest


def _checksum(content: Mapping[str, object]) -> str:
    return text_hash(json.dumps(content, sort_keys=True, separators=(",", ":")))
