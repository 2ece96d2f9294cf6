"""The `{names}` in a command or a template, and what they stand for."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.log.camera_files import camera_file_text

# `{{name}}` is the text `{name}`. Other braces, as in YAML or `${HOME}`, are text as they stand.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\{)?([A-Za-z_][\w.]*)\}(?(1)\})", re.ASCII)

_PINHOLE = {"fx": 0, "fy": 4, "cx": 2, "cy": 5}  # places in K
_PLUMB_BOB = ("k1", "k2", "p1", "p2", "k3")
OF_A_CAMERA = ("width", "height", "frame_id", "camera_info", *_PINHOLE, *_PLUMB_BOB)
OF_A_PAIR = ("baseline", "bf")
OF_ANY_NODE = ("rate", "fps", "scratch", "python")
PARAMETER_KINDS = "a boolean, a finite number, text, or a list of one of those"


def names_in(text: str) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(text) if not match[1]]


def fill(text: str, values: Mapping[str, object]) -> str:
    """A value is put in once, and is never searched for placeholders itself."""
    return _PLACEHOLDER.sub(
        lambda match: match[0][1:-1] if match[1] else spelt(values[match[2]]), text
    )


def spelt(value: object) -> str:
    """As YAML, and so `--ros-args -p`, reads it back with the same type."""
    if isinstance(value, list | tuple):
        items = (json.dumps(each) if isinstance(each, str) else spelt(each) for each in value)
        return f"[{', '.join(items)}]"
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # to YAML 1.1, 1e-05 is text
    return json.dumps(value) if isinstance(value, bool) else str(value)


def camera_value(name: str, cameras: Mapping[str, Camera], scratch: Path) -> object:
    """Of a name such as `fx` or `right.fx`. Raises UsageError if the calibration lacks it."""
    role, _, key = name.rpartition(".")
    if key in OF_A_PAIR:
        return _stereo_value(key, cameras["right"])
    role = role or next(iter(cameras))
    camera = cameras[role]
    if key in ("width", "height", "frame_id"):
        return getattr(camera, key)
    if not camera.k[0]:
        raise UsageError(f"{{{name}}} has no value: the run has no calibration for the role {role}")
    if key == "camera_info":
        path = scratch / f"{role}.camera_info.yaml"
        path.write_text(camera_file_text(camera, role), encoding="utf-8")
        return path
    if key in _PINHOLE:
        return float(camera.k[_PINHOLE[key]])
    if any(camera.d[5:]) or (camera.distortion_model == "equidistant"):
        raise UsageError(
            f"{{{name}}} has no value: the distortion of the role {role} is "
            f"{camera.distortion_model}, not plumb_bob; {{camera_info}} holds it"
        )
    return float(dict(zip(_PLUMB_BOB, camera.d, strict=False)).get(key, 0))


def _stereo_value(key: str, right: Camera) -> float:
    bf = math.hypot(right.p[3], right.p[7])
    if not (bf and right.p[0]):
        raise UsageError(f"{{{key}}} has no value: the right camera's P matrix has no baseline")
    return bf if key == "bf" else bf / right.p[0]


def is_parameter(value: object) -> bool:
    items = list(value) if isinstance(value, list | tuple) else [value]
    kinds = {type(item) for item in items}
    finite = all(math.isfinite(item) for item in items if isinstance(item, float))
    return len(kinds) < 2 and kinds <= {bool, int, float, str} and finite
