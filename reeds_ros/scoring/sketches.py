"""What the report can draw of an instance. A sketch has one of these shapes.

- `path` and `truth`: positions of a trajectory.
- `frames`, `topic` and `crop`: frames of the run, each with `stamp_ns` and, in the preset's pixels,
  boxes under `truth`, `neither` and `answers`. A frame may also have a `caption`, and `true_lines`
  and `lines`, each x0, y0, x1, y1; a line of no length is a dot.
- `panels`: small pictures side by side, with a `caption`.
- `plan`: a view from above in metres, with `truth`, `answers` and `context`, and a `caption`. Each
  is a list of lines through (x, y) points; a line of one point is a dot.
"""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from reeds_ros.scoring.protocol import Setting, Sketch
from reeds_ros.truth.sparse_maps import is_sparse, known

PANEL_WIDTH_PX = 400
_UNKNOWN_GREY = 128


def frames_sketch(setting: Setting, frames: list[dict[str, Any]]) -> Sketch:
    assert setting.crop is not None
    empty: dict[str, Any] = {"truth": [], "neither": [], "answers": []}
    filled = [empty | frame for frame in frames]
    return {"frames": filled, "topic": setting.topic, "crop": asdict(setting.crop)}


def plan_sketch(caption: str, **layers: Iterable[ArrayLike]) -> Sketch:
    """`layers` are `truth`, `answers` and `context`."""
    lines = {
        name: [np.atleast_2d(line)[:, :2].round(3).tolist() for line in layers.get(name, ())]
        for name in ("truth", "answers", "context")
    }
    return {"plan": lines, "caption": caption}


def panels_sketch(caption: str, pictures: dict[str, NDArray[np.uint8]]) -> Sketch:
    """`pictures` are by title, grey or BGR, and as small as `thumbnail` makes them."""
    panels = [
        {"title": title, "jpeg": b64encode(cv2.imencode(".jpg", picture)[1].tobytes()).decode()}
        for title, picture in pictures.items()
    ]
    return {"panels": panels, "caption": caption}


def thumbnail(values: NDArray[Any]) -> NDArray[Any]:
    """A copy of every nth pixel. A sparse map would vanish, so its points go to their nearest."""
    step = -(-max(values.shape[:2]) // PANEL_WIDTH_PX)
    small: NDArray[Any] = values[::step, ::step].copy()
    if values.dtype.kind == "f" and is_sparse(is_known := known(values)):
        rows, columns = np.nonzero(is_known)
        small[rows // step, columns // step] = values[rows, columns]
    return small


def heat(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """BGR, from blue at `low` to red at `high`. What is not finite is grey."""
    known = np.isfinite(values)
    shares = (np.where(known, values, low).clip(low, high) - low) / max(high - low, 1e-9)
    picture = cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_TURBO)
    picture[~known] = _UNKNOWN_GREY
    return np.asarray(picture, np.uint8)
