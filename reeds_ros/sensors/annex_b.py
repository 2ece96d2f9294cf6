"""H.264 and H.265 as byte streams: what a frame holds, read without decoding it."""

from collections.abc import Iterator
from dataclasses import dataclass

START_CODE = b"\x00\x00\x00\x01"
_MAX_SET_BYTES = 4096
_MAX_SETS = 16
# The profiles whose sequence parameter set describes chroma, bit depths and scaling lists.
_HIGH_PROFILES = {100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135}


@dataclass(frozen=True)
class _Kinds:
    """The types of NAL unit."""

    header_bytes: int
    shift: int
    mask: int
    pictures: range
    key_pictures: range
    parameter_sets: range
    delimiter: int

    def of(self, unit: bytes) -> int:
        return unit[0] >> self.shift & self.mask


FORMATS = {
    "h264": _Kinds(1, 0, 0x1F, range(1, 6), range(5, 6), range(7, 9), 9),
    "h265": _Kinds(2, 1, 0x3F, range(32), range(16, 22), range(32, 35), 35),
}


def units(data: bytes) -> Iterator[bytes]:
    """The NAL units, without their start codes."""
    for piece in data.split(START_CODE[1:])[1:]:
        if unit := piece.rstrip(b"\x00"):
            yield unit


@dataclass(frozen=True)
class Frame:
    """`missing` is how many frames that it depends on never came; only H.264 tells."""

    data: bytes
    key_frame: bool
    has_first_slice: bool
    missing: int


class Framer:
    """Makes every key frame one that a decoder can start from."""

    def __init__(self, video_format: str) -> None:
        self.format = video_format
        self._kinds = FORMATS[video_format]
        self._sets: dict[int, list[bytes]] = {}
        self._numbers = _FrameNumbers() if video_format == "h264" else None

    def take(self, data: bytes) -> Frame | None:
        """One access unit. None if it has no picture; its parameter sets are still kept."""
        kinds, found = self._kinds, list(units(data))
        carried = {kinds.of(unit) for unit in found}
        for kind in carried.intersection(kinds.parameter_sets):
            sets = [unit for unit in found if kinds.of(unit) == kind and len(unit) < _MAX_SET_BYTES]
            self._sets[kind] = sets[:_MAX_SETS]
        picture = next((unit for unit in found if kinds.of(unit) in kinds.pictures), None)
        if picture is None:
            return None
        kept = [unit for kind in kinds.parameter_sets for unit in self._sets.get(kind, ())]
        is_key = kinds.of(picture) in kinds.key_pictures
        if is_key and not carried.issuperset(kinds.parameter_sets):
            first = [unit for unit in found[:1] if kinds.of(unit) == kinds.delimiter]
            rest = [u for u in found[len(first) :] if kinds.of(u) not in kinds.parameter_sets]
            data = b"".join(START_CODE + unit for unit in (*first, *kept, *rest))
        missing = self._numbers.skipped(picture, kept) if self._numbers else 0
        # In both formats, the first slice of a picture starts with a set bit.
        is_first = picture[kinds.header_bytes :][:1] >= b"\x80"
        can_start = is_key and all(map(self._sets.get, kinds.parameter_sets))
        return Frame(data, can_start, is_first, missing)

    def pass_over(self) -> None:
        """The next frame follows a loss that is already known."""
        self._numbers = self._numbers and _FrameNumbers()


class _Bits:
    """Raises ValueError past the end."""

    def __init__(self, unit: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in unit[1:].replace(b"\0\0\3", b"\0\0"))
        self._at = 0

    def read(self, count: int) -> int:
        self._at += count
        if self._at > len(self._bits):
            raise ValueError("the unit is cut")
        return int(self._bits[self._at - count : self._at], 2)

    def golomb(self) -> int:
        zeros = self._bits.index("1", self._at, self._at + 32) - self._at
        return self.read(2 * zeros + 1) - 1


class _FrameNumbers:
    """H.264's frame_num grows by one after each reference picture (7.4.3 of the standard)."""

    def __init__(self) -> None:
        self._next: int | None = None

    def skipped(self, picture: bytes, parameter_sets: list[bytes]) -> int:
        expected, self._next = self._next, None
        try:
            before, width = _frame_number_place(parameter_sets[0])
            bits = _Bits(picture[:32])
            for _ in ("first macroblock", "slice type", "picture parameter set"):
                bits.golomb()
            number = bits.read(before + width) % (1 << width)
        except (ValueError, IndexError):
            return 0
        self._next = number + bool(picture[0] & 0x60)
        if expected is None or picture[0] & 0x1F == 5:
            return 0
        skipped = (number - expected) % (1 << width)
        # The second field of a picture repeats its number.
        return 0 if skipped == (1 << width) - 1 else skipped


def _frame_number_place(sequence_set: bytes) -> tuple[int, int]:
    """How many bits come between a slice's parameter set id and frame_num, and how many it has."""
    bits, before = _Bits(sequence_set), 0
    profile = bits.read(24) >> 16
    bits.golomb()
    if profile in _HIGH_PROFILES:
        full_chroma = bits.golomb() == 3
        before = 2 * bits.read(1) if full_chroma else 0
        bits.golomb(), bits.golomb(), bits.read(1)
        for index in range((12 if full_chroma else 8) * bits.read(1)):
            if bits.read(1):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    if (width := bits.golomb() + 4) > 16 or sequence_set[0] & 0x1F != 7:
        raise ValueError("no sequence parameter set")
    return before, width


def _skip_scaling_list(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        code = bits.golomb()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -(code // 2))) % 256):
            return
