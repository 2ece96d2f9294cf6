"""A camera's response curve: the light that each of its values stands for."""

import math
import re
from pathlib import Path

import numpy as np

from reeds_ros.calibration.corners import Floats
from reeds_ros.errors import DataError
from reeds_ros.log.documents import read_text

_LEAST_VALUES = 2
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #DIV/0!


def read_response(name: str) -> Floats:
    """The light, up to 1, for values evenly spread from black to white.

    `name` is linear, srgb or a file. Raises DataError.
    """
    values = np.linspace(0, 1, 1024)
    if name.lower() == "linear":
        return values
    if name.lower() == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    path, light = Path(name), list[float]()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if re.fullmatch(r'\s*("\d+,\d+"|0,\d+)\s*|.*;\s*\d+,\d.*|.*\d,\d+\s*;.*', line):
            raise DataError(path, "it has a decimal comma; use points", place=f"line {number}")
        for word in re.findall(r'[^\s,;"]+', _COMMENT.split(line)[0]):
            light.append(_next_light(word, light[-1] if light else 0.0, path, f"line {number}"))
    if len(light) < _LEAST_VALUES or light[0] == light[-1]:
        raise DataError(path, "it should list the light for each value from black to white")
    return np.array([each / light[-1] for each in light])


def _next_light(word: str, last: float, path: Path, place: str) -> float:
    try:
        light = float(word)
    except ValueError:
        light = math.nan
    if not math.isfinite(light):
        raise DataError(path, f"{word!r:.40} is not a number", place=place)
    if light < last:
        cause = f"{light:g} is less than {last:g}; list only the light, rising from black to white"
        raise DataError(path, cause, place=place)
    return light
