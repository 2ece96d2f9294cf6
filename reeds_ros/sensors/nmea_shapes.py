"""The NMEA 0183 sentences that may be stored as they came, and the shape of each one's fields.

No field can hold text, or a number as long as an MMSI. So nothing that names a ship gets through,
even where lost bytes have spliced two sentences and the checksum happens to fit.
"""

import re

from reeds_ros.sensors.nmea0183 import Sentence

NUMBER = r"[-+]?\d{0,6}(?:\.\d{0,6})?"
TRANSDUCERS = ("PTCH", "PITCH", "ROLL", "WCHR", "WCHT", "HINX", "STNP", "BAROMETER", "Barometer")

# n: a number. p: degrees and minutes. Anything else: the letters that the field may hold.
_FIELDS = {
    "DBT": "n f n M n F",
    "DPT": "n n n",
    "GBS": "n n n n n n n n n n",
    "GGA": "n p NS p EW n n n n M n M n n",
    "GLL": "p NS p EW n AV A-Z",
    "GSA": "AM n" + " n" * 16,
    "GST": "n n n n n n n n",
    "GSV": "n n n" + " n" * 17,
    "HDG": "n n EW n EW",
    "HDM": "n M",
    "HDT": "n T",
    "MDA": "n I n B n C n C n n n C n T n M n N n M",
    "MTW": "n C",
    "MWD": "n T n M n N n M",
    "MWV": "n RT n KMNS AV",
    "PASHR": "n n T n n n n n n n n",
    "RMC": "n AV p NS p EW n n n n EW A-Z A-Z",
    "ROT": "n AV",
    "RSA": "n AV n AV",
    "THS": "n A-Z",
    "VHW": "n T n M n N n K",
    "VTG": "n T n M n N n K A-Z",
    "VWR": "n LR n N n M n K",
    "VWT": "n LR n N n M n K",
    "ZDA": "n n n n n n",
}
_PATTERNS = {"n": NUMBER, "p": r"\d{0,5}(?:\.\d{0,8})?"}


def _shape(fields: str) -> re.Pattern[str]:
    """Older devices end a sentence early."""
    patterns = [_PATTERNS.get(each, f"[{each}]?") for each in fields.split()]
    return re.compile("".join(f"(?:,{pattern}" for pattern in patterns) + ")?" * len(patterns))


_SHAPES = {kind: _shape(fields) for kind, fields in _FIELDS.items()}
_SHAPES["XDR"] = re.compile(f"(?:,[A-Z]?,{NUMBER},[A-Z]?,(?:{'|'.join(TRANSDUCERS)})?){{0,8}},?")

KINDS = frozenset(_SHAPES)


def names_no_ship(sentence: Sentence) -> bool:
    """Whether the sentence is of a listed kind, and each field has its expected shape."""
    shape = _SHAPES.get(sentence.kind)
    return bool(shape and shape.fullmatch("".join(f",{each}" for each in sentence.fields)))
