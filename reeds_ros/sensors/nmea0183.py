"""NMEA 0183: cutting a stream into lines, and a line into a checked sentence."""

import math
import re
from dataclasses import dataclass, field
from functools import reduce
from operator import xor

# The standard allows 82 characters, but real devices send more, and tag blocks come on top.
MAX_LINE_BYTES = 1024

NOT_A_SENTENCE = "not an NMEA sentence"
NO_CHECKSUM = "no checksum"
WRONG_CHECKSUM = "wrong checksum"
TOO_LONG = "line too long"

KNOT_M_S = 1852 / 3600

# The characters that begin and end a sentence cannot be inside one. So two sentences that have
# run together are refused, whatever the checksum says.
_TEXT = rb"[^$!*\\\x00-\x1f\x7f-\xff]*"
_SENTENCE = re.compile(
    rb"(?:\\[^\\]*\\)*(?P<line>[$!](?P<body>[A-Z][A-Z0-9]{2,9}(?:,%b)?)(?:\*(?P<sum>[0-9A-Fa-f]{2}))?)"
    % _TEXT
)
_ENDS_IN_CHECKSUM = re.compile(rb"[$!][^$!\\]*\*[0-9A-Fa-f]{2}\Z")
_NUMBER = re.compile(r"[-+]?(?:\d{1,12}(?:\.\d{0,15})?|\.\d{1,15})")


@dataclass(frozen=True)
class Sentence:
    """`line` has no tag block and no line end. `fields` are those after the address."""

    line: bytes = field(repr=False)
    address: str
    fields: list[str] = field(repr=False)

    @property
    def kind(self) -> str:
        """The address without its talker, such as "GGA"; all of a maker's own, such as "PASHR"."""
        return self.address if self.address.startswith("P") else self.address[2:]

    def text(self, index: int) -> str:
        """Empty if the sentence ends before that field."""
        return self.fields[index].strip() if index < len(self.fields) else ""

    def number(self, index: int) -> float:
        """NaN for an empty or missing field. Raises ValueError, which does not quote it."""
        if not (text := self.text(index)):
            return math.nan
        if not _NUMBER.fullmatch(text):
            raise ValueError("malformed number")
        return float(text)


def checksum(body: bytes) -> int:
    return reduce(xor, body, 0)


def build_line(body: str, start: str = "$") -> bytes:
    """A sentence to send, with its checksum and line end, from a body such as "HEHDT,12.5,T"."""
    return f"{start}{body}*{checksum(body.encode('ascii')):02X}\r\n".encode("ascii")


def parse_line(line: bytes) -> Sentence:
    """Raises ValueError, whose text is a fixed cause that never quotes the line."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(TOO_LONG)
    if not (match := _SENTENCE.fullmatch(line.strip())):
        raise ValueError(NOT_A_SENTENCE)
    if match["sum"] is None:
        raise ValueError(NO_CHECKSUM)
    if int(match["sum"], 16) != checksum(match["body"]):
        raise ValueError(WRONG_CHECKSUM)
    address, *fields = match["body"].decode("ascii").split(",")
    return Sentence(match["line"], address, fields)


def end_datagram(data: bytes) -> bytes:
    """Adds the line end that many senders leave out of a datagram, unless it ends in mid-line."""
    return data + b"\n" if _ENDS_IN_CHECKSUM.search(data) else data


class Lines:
    """Cuts a stream at CR or LF, and leaves out blank lines.

    A line that is too long is cut to one byte over the limit, so that `parse_line` refuses it.
    """

    def __init__(self, max_bytes: int = MAX_LINE_BYTES) -> None:
        self._kept_bytes = max_bytes + 1
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        self._rest = rest[: self._kept_bytes]
        cut = (line[: self._kept_bytes] for line in lines)
        return [line for line in cut if line.strip()]

    def finish(self) -> list[bytes]:
        """The last line, if it had no end."""
        return self.feed(b"\n")
