"""What names the ships in a capture, and a search for it in any bytes.

Captures are read with pyais and nmea2000 alone, so that a fault of ours cannot hide an identity.
"""

import gzip
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from nmea2000 import NMEA2000Decoder
from pyais.exceptions import AISBaseException
from pyais.stream import IterMessages

# Anything shorter is found by chance in any megabyte.
MIN_NUMBER = 100_000
MIN_TEXT = 4
# In characters of six bits.
MIN_PACKED_TEXT = 8
PAYLOAD_WINDOW = 12

_NUMBER_FIELD = re.compile(r"mmsi|^imo|userId|sourceId|destinationId", re.IGNORECASE)
_TEXT_FIELD = re.compile(r"name|^callsign$|^destination$|^vin$|text$", re.IGNORECASE)
_AIS_PGNS = {*range(129038, 129042), *range(129792, 129817)}


@dataclass
class Identities:
    """MMSI and IMO numbers; names, call signs and destinations; armoured AIS payloads."""

    numbers: set = field(default_factory=set)
    texts: set = field(default_factory=set)
    payloads: set = field(default_factory=set)

    def __or__(self, other):
        return Identities(
            self.numbers | other.numbers, self.texts | other.texts, self.payloads | other.payloads
        )

    def note(self, name, value):
        if _NUMBER_FIELD.search(name) and isinstance(value, int):
            self.numbers.add(value)
        elif _TEXT_FIELD.search(name) and isinstance(value, str):
            self.texts.add(value.strip("@ "))


def identities(capture_path):
    """Of a log of NMEA 0183, or of NMEA 2000 as candump or canboat text. It may be gzipped."""
    path = Path(capture_path)
    data = path.read_bytes()
    lines = (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()
    sentences = [line[line.index(b"!") :] for line in lines if re.search(rb"!..VD[MO],", line)]
    return _from_sentences(sentences) if sentences else _from_nmea2000(lines)


def _from_sentences(sentences):
    found = Identities()
    for message in IterMessages(sentences):
        found.payloads.add(message.payload.decode())
        with suppress(AISBaseException):
            for name, value in message.decode().asdict().items():
                found.note(name, value)
    return found


def _from_nmea2000(lines):
    found, decoder = Identities(), NMEA2000Decoder(include_pgns=list(_AIS_PGNS))
    for line in lines:
        with suppress(ValueError):
            if message := decoder.decode(line.decode()):
                for each in message.fields:
                    found.note(each.id, each.value)
    return found


def find_identities(data, identities):
    """A sorted list of (form, identity), which is empty if none is in the bytes.

    A 32-bit number turns up by chance in noise: with 200 ships, about once in 10 MB. So search
    the bytes of pictures and point clouds only for the other forms.
    """
    data = bytes(data)
    numbers = {number for number in identities.numbers if number >= MIN_NUMBER}
    texts = {text for text in identities.texts if len(text) >= MIN_TEXT}
    return sorted(
        {
            *_as_text(data, texts | {str(number) for number in numbers}),
            *_as_binary_numbers(data, numbers),
            *_as_armour(data, identities.payloads),
            *_as_bits(data, identities.payloads, texts),
        }
    )


def find_in_folder(folder, identities):
    """(file, form, identity) over the names and bytes of all files. Our bags are not compressed."""
    return [
        (path, *finding)
        for path in sorted(Path(folder).rglob("*"))
        if path.is_file()
        for finding in find_identities(path.name.encode() + b"\n" + path.read_bytes(), identities)
    ]


def _as_text(data, texts):
    lowered = data.lower()
    # Text in UTF-16 of either order is at every other byte.
    for form, letters in ("text", lowered), ("UTF-16", lowered[::2]), ("UTF-16", lowered[1::2]):
        haystack = b"\n".join(set(re.findall(rb"[ -~]{%d,}" % MIN_TEXT, letters)))
        for text in texts:
            needle = text.lower().encode()
            # Within a longer word or number, a short one is chance: "anna" in "cannabis".
            edge = rb"[0-9]" if text.isdigit() else rb"[a-z]"
            alone = rb"(?<!%b)%b(?!%b)" % (edge, re.escape(needle), edge)
            if needle in haystack and (len(needle) > 7 or re.search(alone, haystack)):
                yield form, text


def _windows(data, dtype):
    """The value that starts at each byte."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray(count, dtype, data, strides=(1,)) if count else np.empty(0, dtype)


def _among(values, wanted):
    """Those of the wanted integers that are among the values. A sieve of hashes makes it quick."""

    def hashed(integers):
        return integers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(46)

    sieve = np.zeros(1 << 18, bool)
    sieve[hashed(np.array(list(wanted), np.uint64))] = True
    return set(wanted).intersection(values[sieve[hashed(values)]].tolist())


def _as_binary_numbers(data, numbers):
    doubles = {np.float64(number).view(np.uint64).item(): number for number in numbers}
    for order in "<>":
        for number in _among(_windows(data, f"{order}u4"), numbers):
            yield "32-bit", str(number)
        for bits in _among(_windows(data, f"{order}u8"), doubles):
            yield "double", str(doubles[bits])


def _is_varied(piece):
    """Unlike padding and the fields that mean "not available"."""
    return len(set(piece)) >= 6


def _as_armour(data, payloads):
    """The first seven characters hold the MMSI; a later stretch may hold a name."""
    pieces = {payload[:7]: payload for payload in payloads if len(payload) >= 7}
    for payload in payloads:
        stretches = (payload[at : at + PAYLOAD_WINDOW] for at in range(len(payload)))
        pieces |= {s: payload for s in stretches if len(s) == PAYLOAD_WINDOW and _is_varied(s)}
    for run in set(re.findall(rb"[0-W`-w]{7,}", data)):
        text = run.decode()
        for at in range(len(text)):
            for width in (7, PAYLOAD_WINDOW):
                if payload := pieces.get(text[at : at + width]):
                    yield "armoured payload", payload


def _bits(codes):
    return int("".join(f"{code:06b}" for code in codes), 2)


def _as_bits(data, payloads, texts):
    """48 bits of a payload's start, or of a name in AIS's six-bit letters, at any bit offset."""
    wanted = {}
    for payload in payloads:
        if len(payload) >= 8 and _is_varied(payload[:8]):
            codes = (ord(each) - 48 for each in payload[:8])
            wanted[_bits(code - 8 * (code > 40) for code in codes)] = "payload bits", payload
    for text in texts:
        if len(text) >= MIN_PACKED_TEXT and _is_varied(start := text[:MIN_PACKED_TEXT].upper()):
            wanted[_bits(ord(each) & 63 for each in start)] = "six-bit text", text
    windows = _windows(data + bytes(2), ">u8").astype(np.uint64)
    for shift in range(8):
        for bits in _among(windows << np.uint64(shift) >> np.uint64(16), wanted):
            yield wanted[bits]
