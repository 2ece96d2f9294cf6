"""What a plain function returns, as its task's message. A misfit raises a ValueError."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from std_msgs.msg import Header

from reeds_ros.algorithm import messages
from reeds_ros.algorithm.messages import Box2D, Box3D

Value: TypeAlias = Any  # as untrusted as it is varied

MAX_BOXES = 10_000
# The names that each column of boxes goes by, in the order of a row.
_COLUMNS = (
    ("boxes", "box", "bbox"),
    ("scores", "score", "confidences", "confidence", "conf"),
    ("labels", "label", "classes", "class", "class_ids", "class_id", "cls"),
    ("track_ids", "track_id", "ids", "id"),
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class Asked:
    """`inputs` are the function's, by name. `size` is the height and width of its pictures."""

    header: Header
    inputs: Mapping[str, Any]
    size: tuple[int, ...] = ()
    encoding: str = ""
    needs_ids: bool = False


def plain(value: Value) -> Value:
    """With NumPy arrays in place of tensors, wherever they are."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return np.asarray(value)
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple) and not all(type(each) in (int, float) for each in value):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def measures(value: Value, asked: Asked) -> list[object]:
    values = _numbers(value, asked.size).astype(np.float32, copy=False)
    return [messages.image_message(asked.header, values)]


def flow(value: Value, asked: Asked) -> list[object]:
    values = _channels_last(value, (*asked.size, 2)).astype(np.float32, copy=False)
    return [messages.image_message(asked.header, values)]


def mask(value: Value, asked: Asked) -> list[object]:
    values = _numbers(value, asked.size)
    if values.dtype not in (np.uint8, np.uint16):
        with np.errstate(invalid="ignore"):
            values, given = values.astype(np.uint16), values
        if not np.array_equal(values, given):
            raise ValueError("not all are whole numbers from 0 to 65535")
    return [messages.image_message(asked.header, values)]


def picture(value: Value, asked: Asked) -> list[object]:
    image = asked.inputs["image"]
    values = _channels_last(value, image.shape)
    if values.dtype != image.dtype:
        raise ValueError(f"its type is {values.dtype}, not {image.dtype}")
    return [messages.image_message(asked.header, values, asked.encoding)]


def points(value: Value, asked: Asked) -> list[object]:
    return _cloud(asked, ("x", "y", "z"), _numbers(value, (-1, 3)))


def point_flow(value: Value, asked: Asked) -> list[object]:
    flow_m = _numbers(value, asked.inputs["previous"].shape)
    return _cloud(asked, ("flow_x", "flow_y", "flow_z"), flow_m)


def depths(value: Value, asked: Asked) -> list[object]:
    pixels_px = asked.inputs["pixels_px"]
    depths_m = _numbers(value, (len(pixels_px),))
    return _cloud(asked, ("u", "v", "depth"), np.column_stack([pixels_px, depths_m]))


def matches(value: Value, asked: Asked) -> list[object]:
    if isinstance(value, dict):
        value = _entry(value, "points0"), _entry(value, "points1")
    if _is_columns(value):
        first_px = _numbers(value[0], (-1, 2))
        value = np.hstack([first_px, _numbers(value[1], first_px.shape)])
    return _cloud(asked, ("u0", "v0", "u1", "v1"), _numbers(value, (-1, 4)))


def pose(value: Value, asked: Asked) -> list[object]:
    if isinstance(value, dict):
        value = _entry(value, "rotation"), _entry(value, "translation")
    if isinstance(value, list | tuple) and len(value) == 2:
        value = np.column_stack([_rotation(value[0]), _numbers(value[1], (3,))])
    matrix = _numbers(value, (3 if np.size(value) == 12 else 4, 4))[:3].astype(np.float64)
    turn = matrix[:, :3]
    if not np.isfinite(matrix).all():
        raise ValueError("not all of it is finite")
    if np.abs(turn).max() > 2 or np.abs(turn @ turn.T - np.eye(3)).max() > 0.05:
        raise ValueError("its 3x3 part is not a rotation")
    if np.linalg.det(turn) < 0:
        raise ValueError("its 3x3 part is a reflection")
    return [messages.pose_message(asked.header, matrix)]


def paths(value: Value, asked: Asked) -> list[object]:
    ahead_s, now_m = asked.inputs["ahead_s"], asked.inputs["past_m"][-1]
    axes = 2 if np.shape(value)[-1:] == (2,) else 3
    given_m = _numbers(value, (-1, len(ahead_s), axes))
    paths_m = np.tile(now_m, (len(given_m), len(ahead_s), 1))
    paths_m[..., :axes] = given_m
    return [messages.path_message(asked.header, ahead_s, each) for each in paths_m]


def boxes_2d(value: Value, asked: Asked) -> list[object]:
    boxes = []
    for (x1, y1, x2, y2), label, score, track in _boxes(value, 4, asked):
        if x2 < x1 or y2 < y1:
            raise ValueError(f"the box {[x1, y1, x2, y2]} ends before it starts")
        boxes.append(Box2D((x1, y1, x2 - x1, y2 - y1), label, score, track))
    return [messages.boxes_2d_message(asked.header, boxes)]


def boxes_3d(value: Value, asked: Asked) -> list[object]:
    boxes = [
        Box3D(box[:3], box[3:6], box[6], label, score, track)
        for box, label, score, track in _boxes(value, 7, asked)
    ]
    return [messages.boxes_3d_message(asked.header, boxes)]


def _boxes(value: Value, width: int, asked: Asked) -> list[tuple[list[float], str, float, str]]:
    prompted: Sequence[str] = asked.inputs.get("labels", ())
    boxes: list[tuple[list[float], str, float, str]] = []
    for columns in _groups(value, width):
        found = _numbers(columns[0], (-1, width))
        if len(boxes) + len(found) > MAX_BOXES:
            raise ValueError(f"there are over {MAX_BOXES} boxes")
        rest = [_column(columns, number, len(found)) for number in (1, 2, 3)]
        for box, score, label, track in zip(found.tolist(), *rest, strict=True):
            if asked.needs_ids and track is None:
                raise ValueError("a box has no track id")
            if isinstance(label, int | float) and label in range(len(prompted)):
                label = prompted[int(label)]  # noqa: PLW2901
            boxes.append((box, _name(label), 1.0 if score is None else float(score), _name(track)))
    return boxes


def _groups(value: Value, width: int) -> Iterator[Sequence[Value]]:
    """Each holds one box or several, and as many of the other columns as were given."""
    if isinstance(value, dict) and "tracks" in value:
        value = value["tracks"]
    if isinstance(value, np.ndarray):
        value = (value[0] if value.ndim == 3 and len(value) == 1 else value).tolist()
    if _is_columns(value):
        yield value
        return
    if not isinstance(value, dict | list | tuple):
        raise ValueError("it holds no boxes")
    is_one = isinstance(value, dict) or (len(value) and np.isscalar(value[0]))
    for each in [value] if is_one else value:
        if isinstance(each, dict):
            box, *rest = (next((each[n] for n in names if n in each), None) for names in _COLUMNS)
            if box is None:
                raise ValueError("a dict has neither 'boxes' nor 'box'")
            _refuse_misspelt(tuple(each))
            yield [[_entry(box, n) for n in _CORNERS] if isinstance(box, dict) else box, *rest]
        elif isinstance(each, list | tuple | np.ndarray) and width <= len(each) <= width + 3:
            yield [each[:width], *each[width:]]
        else:
            raise ValueError(f"a row is not {width} numbers and up to three more values")


@lru_cache(maxsize=16)
def _refuse_misspelt(keys: tuple[object, ...]) -> None:
    """Other keys, such as masks, do no harm. But a column that is lost changes the score."""
    absent = [name for names in _COLUMNS if not {*names} & {*keys} for name in names]
    for key in keys:
        if meant := get_close_matches(str(key)[:40].lower(), absent, 1, 0.8):
            raise ValueError(f"a dict has the unknown key {key!r:.40}; did you mean {meant[0]!r}?")


def _is_columns(value: Value) -> bool:
    """As in (boxes, scores), where the first is a table and the others are not its rows."""
    if not isinstance(value, list | tuple) or len(value) < 2:
        return False
    first = value[0]
    return isinstance(first, list | tuple | np.ndarray) and (not len(first) or np.ndim(first) > 1)


def _column(columns: Sequence[Value], number: int, count: int) -> list[Value]:
    given = np.array(columns[number] if number < len(columns) else None, object)
    if given.ndim and given.size != count:
        raise ValueError(f"there are {given.size} {_COLUMNS[number][0]} for {count} boxes")
    values = np.broadcast_to(given.ravel(), count)
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def _name(value: Value) -> str:
    if isinstance(value, float) and value.is_integer():  # from a row of a float array
        value = int(value)
    if not isinstance(value, str | int | None) or not str(value).isprintable():
        raise ValueError(f"{value!r:.40} is neither a name nor a whole number")
    return "" if value is None else str(value)


def _rotation(value: Value) -> NDArray[Any]:
    if np.size(value) != 4:
        return _numbers(value, (3, 3))
    from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

    return Rotation.from_quat(np.roll(_numbers(value, (4,)), -1)).as_matrix()


def _entry(value: Mapping[str, Value], key: str) -> Value:
    if key not in value:
        raise ValueError(f"a dict has no {key!r}")
    return value[key]


def _cloud(asked: Asked, names: Sequence[str], rows: NDArray[Any]) -> list[object]:
    return [messages.cloud_message(asked.header, dict(zip(names, rows.T, strict=True)))]


def _channels_last(value: Value, shape: tuple[int, ...]) -> NDArray[Any]:
    if len(shape) == 3 and np.shape(value)[-3:] == (shape[2], *shape[:2]) != shape:
        value = np.moveaxis(value, -3, -1)
    return _numbers(value, shape)


def _numbers(value: Value, shape: tuple[int, ...]) -> NDArray[Any]:
    """Only the first length may be -1, for any. Axes of length one, as of a batch, do not count."""
    values = np.asarray(value)
    if values.dtype.kind not in "buif":
        raise ValueError("that is not an array of numbers")
    if not values.size and shape[0] < 1:
        return np.zeros((0, *shape[1:]))
    got, fixed = ([n for n in each if n not in (1, -1)] for each in (values.shape, shape))
    if got != fixed and not (shape[0] == -1 and got[1:] == fixed):
        raise ValueError(f"the shape {values.shape} is not {str(shape).replace('-1', 'N')}")
    return values.reshape(shape)
