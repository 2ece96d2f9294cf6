"""The YUV encodings of sensor_msgs/Image, converted as OpenCV does: BT.601, limited range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's name for each.
_PACKED = {"uyvy": "UYVY", "yuv422": "UYVY", "yuyv": "YUY2", "yuv422_yuy2": "YUY2"}
_PLANAR = {"nv12": "NV12", "nv21": "NV21"}
ENCODINGS = (*_PACKED, *_PLANAR, "nv24")


def least_bytes(image: Any) -> tuple[int, int]:  # noqa: ANN401
    """Of a row, and of all the data. `step` is that of the luma, where the planes are apart."""
    size = image.step * image.height
    if image.encoding in _PACKED:
        return 2 * image.width, size
    return image.width, size * 3 // 2 if image.encoding in _PLANAR else size * 3


def splits_a_block(image: Any) -> bool:  # noqa: ANN401
    """Whether its size is odd where pixels share their colour."""
    odd_width = image.width % 2 and image.encoding != "nv24"
    return bool(odd_width or (image.height % 2 and image.encoding in _PLANAR))


def to_rgb(image: Any) -> NDArray[Any]:  # noqa: ANN401
    import cv2  # slow to import

    def view(shape: tuple[int, ...], strides: tuple[int, ...], offset: int = 0) -> NDArray[Any]:
        return np.ndarray(shape, np.uint8, image.data, offset, strides)

    height, width, step = image.height, image.width, image.step
    if name := _PACKED.get(image.encoding):
        pixels = view((height, width, 2), (step, 2, 1))
        return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{name}"))
    if name := _PLANAR.get(image.encoding):
        planes = view((height * 3 // 2, width), (step, 1))
        return cv2.cvtColor(planes, getattr(cv2, f"COLOR_YUV2RGB_{name}"))
    # OpenCV has no NV24, so each pixel becomes a YUY2 pair.
    pairs = np.empty((height, width, 2, 2), np.uint8)
    pairs[..., 0] = view((height, width, 1), (step, 1, 1))
    pairs[..., 1] = view((height, width, 2), (2 * step, 2, 1), step * height)
    return cv2.cvtColor(pairs.reshape(height, -1, 2), cv2.COLOR_YUV2RGB_YUY2)[:, ::2]
