"""How a plain function is called for each task, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from reeds_ros.algorithm import answers
from reeds_ros.algorithm.answers import Asked, Value
from reeds_ros.algorithm.loans import Cloud, Frame, Turn
from reeds_ros.algorithm.messages import stamp_ns_of
from reeds_ros.algorithm.outputs import OutputError
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.errors import ReedsError
from reeds_ros.tasks import PROMPT, TASKS

# The names of the inputs that each kind of sensor gives, and its roles.
SENSORS = {
    ("image",): ("camera",),
    ("left", "right"): ("left", "right"),
    ("points",): ("lidar",),
    ("echoes",): ("radar",),
}
PREVIOUS = "previous"


@dataclass(frozen=True)
class Convention:
    """`inputs` are passed in order, whatever the function calls them.

    `hints` are fields of the prompt that a function gets only if it names them.
    """

    inputs: tuple[str, ...]
    returns: str
    convert: Callable[[Value, Asked], list[object]]
    any_sensor: bool = False
    hints: tuple[str, ...] = ()


_IMAGE, _POINTS, _PAIR = ("image",), ("points",), ("first", "second")
_DEPTH = Convention(_IMAGE, "(H, W) depths in metres", answers.measures)
_BOXES_2D = "boxes of x1, y1, x2, y2 with scores and labels"
_BOXES_3D = "boxes of x, y, z, length, width, height, yaw with scores and labels"
_WITH_IDS = ", and track ids"
_ONE_BOX = Convention(("image", "text"), "a box of x1, y1, x2, y2", answers.boxes_2d)

CONVENTIONS = {
    "odometry": Convention(_IMAGE, "the sensor's 4x4 pose", answers.pose, any_sensor=True),
    "reconstruction_3d": Convention(
        _POINTS, "(N, 3) new points, in the sensor's frame", answers.points, any_sensor=True
    ),
    "stereo_disparity": Convention(
        ("left", "right"), "(H, W) disparities in pixels", answers.measures
    ),
    "optical_flow": Convention((PREVIOUS, "image"), "(H, W, 2) motions in pixels", answers.flow),
    "scene_flow": Convention(
        (PREVIOUS, "points"), "(N, 3) motions of the previous points in metres", answers.point_flow
    ),
    "detection_2d": Convention(_IMAGE, _BOXES_2D, answers.boxes_2d),
    "detection_3d": Convention(_POINTS, _BOXES_3D, answers.boxes_3d, any_sensor=True),
    "tracking_2d": Convention(_IMAGE, _BOXES_2D + _WITH_IDS, answers.boxes_2d),
    "tracking_3d": Convention(_POINTS, _BOXES_3D + _WITH_IDS, answers.boxes_3d, any_sensor=True),
    "semantic_segmentation": Convention(_IMAGE, "(H, W) class numbers", answers.mask),
    "instance_segmentation": Convention(_IMAGE, "(H, W) object numbers, 0 for none", answers.mask),
    "forecasting": Convention(
        ("past_s", "past_m", "ahead_s"),
        "(M, 3) or (M, 2) positions for the M times, or (N, M, 3) candidates with the best first",
        answers.paths,
    ),
    "restoration": Convention(_IMAGE, "an image of the same shape and type", answers.picture),
    "monocular_depth": _DEPTH,
    "video_depth": _DEPTH,
    "sparse_depth": Convention(("image", "pixels_px"), "(N,) depths in metres", answers.depths),
    "open_vocabulary_detection": Convention(("image", "labels"), _BOXES_2D, answers.boxes_2d),
    "grounding": _ONE_BOX,
    "vqa": _ONE_BOX,
    "relative_pose": Convention(
        _PAIR, "the 4x4 pose of the second camera in the first's frame", answers.pose
    ),
    "keypoint_matching": Convention(
        _PAIR, "(points0, points1), each (N, 2) pixels", answers.matches, hints=("pixels_px",)
    ),
}


def _baseline_m(_: Frame, right: Frame) -> float | None:
    p = right.camera_info.p
    return float(-p[3] / p[0]) if p[0] else None


def _intensity(cloud: Cloud) -> NDArray[np.float32] | None:
    points = cloud.points.reshape(-1)
    has_it = "intensity" in (points.dtype.names or ())
    return points["intensity"].astype(np.float32) if has_it else None


_OF_A_CAMERA: dict[str, Callable[..., object]] = {
    "intrinsics": lambda frame, *_: np.reshape(frame.camera_info.k, (3, 3)),
    "camera_info": lambda frame, *_: frame.camera_info,
}
# What a function also gets if it has a parameter of that name, by the input that it goes with.
_EXTRAS: dict[str, Mapping[str, Callable[..., object]]] = {
    "image": _OF_A_CAMERA,
    "first": _OF_A_CAMERA,
    "left": {**_OF_A_CAMERA, "baseline_m": _baseline_m},
    "points": {"intensity": _intensity},
    "echoes": {"azimuth_rad": lambda turn: turn.azimuth_rad, "range_m": lambda turn: turn.range_m},
}


class Caller:
    """Turns one instance's deliveries into inputs, and what is returned into messages."""

    def __init__(self, task: str, names: Sequence[str]) -> None:
        """`names` are those of the function's parameters, which may choose another sensor."""
        self._task, self._convention = task, CONVENTIONS[task]
        chosen = (each for each in SENSORS if tuple(names[: len(each)]) == each)
        self.inputs = self._convention.inputs
        if self._convention.any_sensor:
            self.inputs = next(chosen, self.inputs)
        self.is_prompted = TASKS[task].needs == PROMPT
        sensed = tuple(name for name in self.inputs if name != PREVIOUS)
        self.roles = (PROMPT,) if self.is_prompted else SENSORS[sensed]
        self._extras = next((_EXTRAS[name] for name in self.inputs if name in _EXTRAS), {})
        self.extras = ("stamp_ns", *self._extras, *self._convention.hints)
        self._previous: NDArray[Any] | None = None

    def ask(self, given: Sequence[Any], extras: Sequence[str]) -> Asked | None:
        """None for the first frame of a flow, which has no previous one."""
        header = given[0].header
        sensed = given[0].frames if self.is_prompted else given
        arrays = list(map(_array, sensed))
        if PREVIOUS in self.inputs:
            previous, self._previous = self._previous, arrays[0]
            if previous is None:
                return None
            arrays.insert(0, previous)
        if self.is_prompted:
            inputs = self._of_prompt(given[0], arrays)
        else:
            inputs = dict(zip(self.inputs, arrays, strict=True))
        inputs["stamp_ns"] = stamp_ns_of(header)
        inputs |= {name: get(*sensed) for name, get in self._extras.items() if name in extras}
        frame = sensed[-1] if sensed and isinstance(sensed[-1], Frame) else None
        size, encoding = (frame.pixels.shape[:2], frame.encoding) if frame else ((), "")
        return Asked(header, inputs, size, encoding, self._task.startswith("tracking"))

    def messages(self, value: Value, asked: Asked) -> list[object]:
        """Raises OutputError, which says what the task takes."""
        if value is None:
            return []
        given = value if isinstance(value, list) and value else [value]
        if all(hasattr(each, "get_fields_and_field_types") for each in given):
            for header in (each.header for each in given if hasattr(each, "header")):
                if not (header.stamp.sec or header.stamp.nanosec):
                    header.stamp = asked.header.stamp
            return given
        try:
            return self._convention.convert(answers.plain(value), asked)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise OutputError(
                f"it returned {_kind(value)}, and {error!s:.200}; "
                f"{self._task} takes {self._convention.returns}"
            ) from None

    def _of_prompt(self, prompt: Prompt, pictures: list[NDArray[Any]]) -> dict[str, Any]:
        named = [name for name in self.inputs if name in ("image", *_PAIR)]
        if len(pictures) < len(named):
            raise ReedsError(f"the prompt {prompt.id!r} has too few frames for {self._task}")
        inputs: dict[str, Any] = dict(zip(reversed(named), reversed(pictures), strict=False))
        fields = (*self.inputs, *self._convention.hints)
        inputs |= {name: getattr(prompt, name) for name in fields if name not in named}
        return inputs | ({"labels": list(prompt.labels)} if "labels" in inputs else {})


def _array(lent: Frame | Cloud | Turn) -> NDArray[Any]:
    if isinstance(lent, Cloud):
        xyz = lent.points.reshape(-1)[["x", "y", "z"]]
        return structured_to_unstructured(xyz, np.dtype(np.float32), copy=True)
    return lent.pixels if isinstance(lent, Frame) else lent.echoes


def _kind(value: Value) -> str:
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' or name == 'ndarray' else 'a'} {name}"
