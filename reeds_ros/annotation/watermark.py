"""Burns into a picture who it is for. It comes last, so that no zoom or gain leaves it out."""

from functools import lru_cache

import cv2
import numpy as np

from reeds_ros.annotation.pictures import Picture

NOTICE = "must not leave the web interface"
LEAST_WIDTH_PX, LEAST_HEIGHT_PX = 240, 120

_FONT, _SIZE = cv2.FONT_HERSHEY_SIMPLEX, 0.42
_LINE_PX, _ROW_PX, _GAP_PX = 14, 64, 70
_STRENGTH = 40


def marked(picture: Picture, name: str, when: str) -> Picture:
    """A band at the foot says it all. The name is all over the rest too, so a crop has it."""
    height, width = picture.shape[:2]
    letters = _tiles(name, width, height)
    letters = cv2.merge([letters] * 3) if picture.ndim == 3 else letters
    # Away from the nearer of black and white, so that it shows on both.
    is_light = cv2.compare(cv2.blur(picture, (9, 9)), np.full_like(picture, 150), cv2.CMP_GT)
    darker = cv2.bitwise_and(letters, is_light)
    shown = cv2.subtract(cv2.add(picture, cv2.subtract(letters, darker)), darker)
    lines = [f"For {name}, {when}: {NOTICE}"]
    if _width_px(lines[0]) > width - 8:
        lines = [f"For {name}, {when}", NOTICE]
    shown[height - _LINE_PX * len(lines) - 2 :] = 0
    for number, line in enumerate(reversed(lines)):
        size = _SIZE * min(1, (width - 8) / _width_px(line))
        place = 4, height - 5 - _LINE_PX * number
        cv2.putText(shown, line, place, _FONT, size, (230, 230, 230), 1, cv2.LINE_AA)
    return np.asarray(shown, np.uint8)


@lru_cache(maxsize=32)
def _tiles(name: str, width: int, height: int) -> cv2.typing.MatLike:
    letters, step_px = np.zeros((height, width), np.uint8), _width_px(name) + _GAP_PX
    for row, y in enumerate(range(_ROW_PX // 2, height, _ROW_PX)):
        for x in range(8 - row % 2 * step_px // 2, width, step_px):
            cv2.putText(letters, name, (x, y), _FONT, _SIZE, (_STRENGTH,), 1, cv2.LINE_AA)
    return letters


def _width_px(text: str) -> int:
    return cv2.getTextSize(text, _FONT, _SIZE, 1)[0][0]
