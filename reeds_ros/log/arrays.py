"""What lidars and radars share: an array, and a message that describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log.messages import POINT_CLOUD, nanoseconds

MAX_ARRAY_BYTES = 1 << 27


@dataclass(frozen=True, slots=True)
class StoredArray:
    """A sweep or a turn before decoding.

    `end_ns` is when the sensor had all of it. `layout` is its PointCloud2 or RadarScan without the
    array, and `fill` writes the array's `size_bytes`, with no padding between rows.
    """

    end_ns: int
    layout: Any
    size_bytes: int
    fill: Callable[[NDArray[np.uint8]], object]

    @property
    def stamp_ns(self) -> int:
        return nanoseconds(self.layout.header.stamp)

    def decoded(self) -> NDArray[np.uint8]:
        self.fill(data := np.empty(self.size_bytes, np.uint8))
        return data

    def message(self, data: NDArray[np.uint8] | None = None) -> Any:  # noqa: ANN401
        """The whole PointCloud2 or RadarScan. `data` is the array, if it is decoded already."""
        return with_array(self.layout, self.decoded() if data is None else data)


def with_array(layout: Any, data: NDArray[np.uint8]) -> Any:  # noqa: ANN401
    return replace(layout, **{"data" if layout.__msgtype__ == POINT_CLOUD else "echoes": data})
