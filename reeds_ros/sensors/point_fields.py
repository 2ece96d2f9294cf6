"""The fields of a PointCloud2 as NumPy types."""

from typing import Any

import numpy as np

# By sensor_msgs/PointField's constants.
FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))


def point_dtype(cloud: Any) -> np.dtype[np.void]:  # noqa: ANN401
    """Of a PointCloud2, from rclpy or from a bag."""
    order = ">" if cloud.is_bigendian else "<"
    formats = [
        f"{field.count if field.count > 1 else ''}{order}{FIELD_TYPES[field.datatype]}"
        for field in cloud.fields
    ]
    return np.dtype(
        {
            "names": [field.name for field in cloud.fields],
            "formats": formats,
            "offsets": [field.offset for field in cloud.fields],
            "itemsize": cloud.point_step,
        }
    )
