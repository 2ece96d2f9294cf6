"""The arrays inside outputs, which are not trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.protocol import InvalidOutputError, Output

# Each of ROS's encodings as a dtype and a number of channels.
ENCODINGS = {
    "mono8": ("u1", 1),
    "8UC1": ("u1", 1),
    "mono16": ("u2", 1),
    "16UC1": ("u2", 1),
    "32SC1": ("i4", 1),
    "32FC1": ("f4", 1),
    "64FC1": ("f8", 1),
    "32FC2": ("f4", 2),
    "rgb8": ("u1", 3),
    "bgr8": ("u1", 3),
    "rgb16": ("u2", 3),
}
_POINT_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))


def image_array(image: Output, encodings: Sequence[str], size: tuple[int, int]) -> NDArray[Any]:
    """Read-only, (height, width) or (height, width, channels), of a sensor_msgs/Image."""
    if image.encoding not in encodings:
        raise InvalidOutputError(
            f"its encoding is {image.encoding!r:.40}, but the task takes {' or '.join(encodings)}"
        )
    if (image.width, image.height) != tuple(size):
        raise InvalidOutputError(
            f"it is {image.width}x{image.height}, but the preset is {size[0]}x{size[1]}"
        )
    code, channels = ENCODINGS[image.encoding]
    dtype = np.dtype((">" if image.is_bigendian else "<") + code)
    row_bytes = image.width * channels * dtype.itemsize
    if image.step < row_bytes or len(image.data) != image.step * image.height:
        raise InvalidOutputError(
            f"it has {len(image.data)} bytes and a step of {image.step}, "
            f"but {image.height} rows of {row_bytes} bytes are needed"
        )
    rows = np.ascontiguousarray(image.data.reshape(image.height, image.step)[:, :row_bytes])
    values = rows.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    return values.reshape(image.height, image.width, channels) if channels > 1 else values


def cloud_columns(cloud: Output, names: Sequence[str]) -> NDArray[np.float64]:
    """(points, len(names)) of a sensor_msgs/PointCloud2. They need not be finite."""
    count, fields = cloud.width * cloud.height, {each.name: each for each in cloud.fields}
    if not count:
        return np.zeros((0, len(names)))
    if absent := [name for name in names if name not in fields]:
        raise InvalidOutputError(
            f"its points have no field {absent[0]!r}; the task takes {', '.join(names)}"
        )
    row_bytes = cloud.width * cloud.point_step
    row_step = cloud.row_step if cloud.height > 1 else row_bytes
    if row_step < row_bytes or len(cloud.data) < row_step * cloud.height:
        raise InvalidOutputError(f"its {len(cloud.data)} bytes are too few for {count} points")
    columns = []
    for field in (fields[name] for name in names):
        code = _POINT_TYPES.get(field.datatype)
        if code is None or field.offset + np.dtype(code).itemsize > cloud.point_step:
            raise InvalidOutputError(f"the field {field.name!r} is not a number inside its point")
        dtype = np.dtype((">" if cloud.is_bigendian else "<") + code)
        shape, strides = (cloud.height, cloud.width), (row_step, cloud.point_step)
        columns.append(np.ndarray(shape, dtype, cloud.data, field.offset, strides).ravel())
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return np.stack(columns, axis=1, dtype=np.float64)


def stamp_of(output: Output) -> Output:
    """A DisparityImage's own header is often left empty."""
    stamp = output.header.stamp
    is_empty = not (stamp.sec or stamp.nanosec)
    return output.image.header.stamp if is_empty and hasattr(output, "image") else stamp
