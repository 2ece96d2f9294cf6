"""The lines of NMEA 0183 and NMEA 2000 logs, with the times that loggers write around them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from reeds_ros.sensors import can_frames, gnss
from reeds_ros.sensors.can_frames import Packet
from reeds_ros.sensors.nmea0183 import checksum, parse_line

NOT_A_LOG_LINE = "line that is no candump, canboat or Actisense record"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# From 1990, to the last second that a message's header can hold.
_PLAUSIBLE_NS = range(631_152_000 * 10**9, ((1 << 31) - 1) * 10**9)

_DATE_TIME = rb"\d{4}-\d\d-\d\d[T -]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_UNIX = rb"\d{13}|\d{9,10}(?:\.\d{1,9})?"
_AROUND_SENTENCE = re.compile(
    rb"(?P<before>[^$!\\]*)(?P<tags>(?:\\[^\\]*\\)*)(?P<sentence>[$!][^*]*\*[0-9A-Fa-f]{2})"
    rb"(?P<after>[\s,;\"][^$!]*)?"
)
_LEADING_TIME = re.compile(rb"[\s\[(\"]*(%b|%b)(?![\d.])" % (_DATE_TIME, _UNIX))
_TRAILING_TIME = re.compile(rb"[\s,;](%b)\s*\Z" % _UNIX)
_TAG_BLOCK = re.compile(rb"\\((?:[^\\*]*,)?c:(%b)(?:,[^\\*]*)?)\*([0-9A-Fa-f]{2})\\" % _UNIX)

_CANDUMP = re.compile(
    rb"(?:\((?P<time>\d{1,10}\.\d{1,9}|%b)\)\s+)?\S+\s+(?P<id>[0-9A-F]{8}|[0-9A-F]{3})"
    rb"(?:#(?P<packed>(?:[0-9A-F]{2}){0,8})(?:\s+[RT])?"
    rb"|\s+\[(?P<length>[0-8])\](?P<spaced>(?:\s+[0-9A-F]{2}){0,8})(?:\s+'.*')?)" % _DATE_TIME,
    re.IGNORECASE,
)
_CANBOAT = re.compile(
    rb"(%b),([0-7]),(\d{1,6}),(\d{1,3}),(\d{1,3}),(\d{1,3})((?:,[0-9A-F]{2})*),*" % _DATE_TIME,
    re.IGNORECASE,
)
_ACTISENSE = re.compile(
    rb"A(\d\d)(\d\d)(\d\d(?:\.\d{1,9})?)\s+([0-9A-F]{2})([0-9A-F]{2})([0-7])\s+([01][0-9A-F]{4})"
    rb"\s+((?:[0-9A-F]{2})+)",
    re.IGNORECASE,
)


class Told(Enum):
    """What a time in a log is."""

    UTC = auto()
    GNSS = auto()
    TIME_OF_DAY = auto()
    # In an unknown zone or from an unknown start, so that only its differences count.
    RELATIVE = auto()


@dataclass(frozen=True)
class Entry:
    """`content` is a sentence, a packet, or the fixed cause for which the line is of no use.

    `times_ns` is None if the line is no record at all, and empty if it is one without a time.
    """

    content: bytes | Packet | str = field(repr=False)
    times_ns: dict[Told, int] | None = None


def is_comment(line: bytes) -> bool:
    return line.lstrip().startswith((b"#", b"//", b";"))


def nmea0183_entry(line: bytes) -> Entry:
    """A line that holds no sentence is passed on whole, for `parse_line` to refuse."""
    if not (parts := _AROUND_SENTENCE.fullmatch(line)):
        return Entry(line)
    times_ns = _gnss_times(parts["sentence"])
    if found := _LEADING_TIME.match(parts["before"]) or _TRAILING_TIME.search(
        parts["after"] or b""
    ):
        times_ns |= _written_time(found[1])
    if (tag := _TAG_BLOCK.search(parts["tags"])) and checksum(tag[1]) == int(tag[3], 16):
        times_ns |= _written_time(tag[2])
    return Entry(parts["sentence"], times_ns)


def nmea2000_entry(line: bytes) -> Entry:
    line = line.strip()
    if found := _CANBOAT.fullmatch(_as_plain_columns(line)):
        priority, pgn, source, destination, length = map(int, found.groups()[1:6])
        data = bytes.fromhex(found[7].decode().replace(",", ""))
        if len(data) == length and pgn < 1 << 17 and max(source, destination) < 256:
            packet = Packet(can_frames.can_id(priority, pgn, source, destination), data)
            return Entry(packet, _written_time(found[1], zoneless=Told.UTC))
    elif found := _ACTISENSE.fullmatch(line):
        source, destination, priority, pgn = (int(each, 16) for each in found.groups()[3:7])
        data = bytes.fromhex(found[8].decode())
        time_ns = (int(found[1]) * 60 + int(found[2])) * 60 * 10**9 + _seconds_ns(found[3])
        packet = Packet(can_frames.can_id(priority, pgn, source, destination), data)
        return Entry(packet, {Told.TIME_OF_DAY: time_ns})
    elif found := _CANDUMP.fullmatch(line):
        return _candump_entry(found)
    return Entry(NOT_A_LOG_LINE)


def _as_plain_columns(line: bytes) -> bytes:
    """Undoes the quotes and separators of a spreadsheet."""
    return b",".join(each.strip(b' "') for each in re.split(rb"[,;\t]", line))


def _candump_entry(found: re.Match[bytes]) -> Entry:
    data = bytes.fromhex((found["packed"] or found["spaced"] or b"").decode())
    if found["length"] and int(found["length"]) != len(data):
        return Entry(NOT_A_LOG_LINE)
    if len(found["id"]) < 8:
        return Entry(can_frames.NOT_NMEA2000)
    if (can_id := int(found["id"], 16)) >> 29:
        return Entry(can_frames.BUS_ERROR)
    return Entry(Packet(can_id, data), _written_time(found["time"]) if found["time"] else {})


def is_plausible(stamp_ns: int) -> bool:
    return stamp_ns in _PLAUSIBLE_NS


def _seconds_ns(text: bytes) -> int:
    whole, _, fraction = text.partition(b".")
    return int(whole + fraction.ljust(9, b"0"))


def _written_time(text: bytes, zoneless: Told = Told.RELATIVE) -> dict[Told, int]:
    if b"-" not in text:
        time_ns = int(text) * 10**6 if len(text) == 13 and text.isdigit() else _seconds_ns(text)
        return {Told.UTC if is_plausible(time_ns) else Told.RELATIVE: time_ns}
    try:
        moment = datetime.fromisoformat(text.decode().upper())
    except ValueError:
        return {}
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    time_ns = since_epoch // timedelta(microseconds=1) * 1000
    told = Told.UTC if moment.tzinfo else zoneless
    return {told if is_plausible(time_ns) else Told.RELATIVE: time_ns}


def _gnss_times(line: bytes) -> dict[Told, int]:
    with suppress(ValueError):
        sentence = parse_line(line)
        # Before its first fix, a receiver's RMC has the date that it was built with.
        if sentence.kind in gnss.KINDS and (sentence.kind, sentence.text(1)) != ("RMC", "V"):
            report = gnss.read_report(sentence)
            if report.time_of_day_ns is not None:
                stamp_ns = (report.midnight_ns or 0) + report.time_of_day_ns
                dated = {Told.GNSS: stamp_ns} if is_plausible(stamp_ns) else {}
                return {Told.TIME_OF_DAY: report.time_of_day_ns} | dated
    return {}
