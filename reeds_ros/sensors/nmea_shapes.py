"""The NMEA 0183 sentences that may be stored as they came, and the shape of each one's fields.

No field can hold text, or a number as long as an MMSI. So nothing that names a ship gets through,
even where lost bytes have spliced two sentences and the checksum happens to fit.
"""

import re

from reeds_ros.sensors import gnss
from reeds_ros.sensors.nmea0183 import Sentence

NUMBER = r"[-+]?\d{0,6}(?:\.\d{0,6})?"
TRANSDUCERS = ("PTCH", "PITCH", "ROLL", "WCHR", "WCHT", "HINX", "STNP", "BAROMETER", "Barometer")

# n: a number. Anything else: the letters that the field may hold.
_FIELDS = {
    "DBT": "n f n M n F",
    "DPT": "n n n",
    "HDG": "n n EW n EW",
    "HDM": "n M",
    "MDA": "n I n B n C n C n n n C n T n M n N n M",
    "MTW": "n C",
    "MWD": "n T n M n N n M",
    "MWV": "n RT n KMNS AV",
    "ROT": "n AV",
    "RSA": "n AV n AV",
    "THS": "n A-Z",
    "VHW": "n T n M n N n K",
    "VWR": "n LR n N n M n K",
    "VWT": "n LR n N n M n K",
}


def _shape(fields: str) -> re.Pattern[str]:
    """Older devices end a sentence early."""
    patterns = [NUMBER if each == "n" else f"[{each}]?" for each in fields.split()]
    return re.compile("".join(f"(?:,{pattern}" for pattern in patterns) + ")?" * len(patterns))


_SHAPES = {kind: _shape(fields) for kind, fields in _FIELDS.items()}
_SHAPES["XDR"] = re.compile(f"(?:,[A-Z]?,{NUMBER},[A-Z]?,(?:{'|'.join(TRANSDUCERS)})?){{0,8}},?")

KINDS = gnss.KINDS.union(_SHAPES)


def names_no_ship(sentence: Sentence) -> bool:
    """Whether the sentence is of a listed kind, and each field has its expected shape."""
    if sentence.kind in gnss.KINDS:
        try:
            gnss.read_report(sentence)
        except ValueError:
            return False
        return True
    shape = _SHAPES.get(sentence.kind)
    return bool(shape and shape.fullmatch("".join(f",{each}" for each in sentence.fields)))
