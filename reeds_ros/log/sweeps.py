"""A run's lidar sweeps and radar turns as NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.log.array_reader import LAYOUT_TYPES, ArrayReader
from reeds_ros.log.arrays import StoredArray
from reeds_ros.log.messages import POINT_CLOUD, RADAR_SCAN, RADAR_SPOKES
from reeds_ros.log.streams import MAX_STAMP_NS, Stream
from reeds_ros.sensors.halo_turns import MAX_TURN_NS
from reeds_ros.sensors.point_fields import point_dtype

if TYPE_CHECKING:
    from reeds_ros.log.run import Run


@dataclass(frozen=True, slots=True)
class StoredCloud:
    """`stamp_ns` is its header's, which for a lidar's packets is the start of the sweep."""

    stamp_ns: int
    frame_id: str


@dataclass(frozen=True, slots=True, eq=False)
class StoredTurn:
    """The fields of a RadarScan. Each array has one value for each spoke."""

    stamp_ns: int
    frame_id: str
    azimuth_rad: NDArray[np.float32]
    time_s: NDArray[np.float32]
    range_m: NDArray[np.float32]
    doppler_mode: int


def read_arrays(
    run: "Run", stream: Stream, start_ns: int | None, end_ns: int | None
) -> Iterator[StoredArray]:
    """A turn that is stored as spokes comes whole, if it starts within the span."""
    reader = ArrayReader(run.deserialize, stream.rate_hz)
    if stream.type != RADAR_SPOKES:
        yield from reader.read(run.messages([stream.topic], start_ns, end_ns))
        return
    start_ns, end_ns = start_ns or 0, MAX_STAMP_NS if end_ns is None else end_ns
    for turn in reader.read(run.messages([stream.topic], start_ns - MAX_TURN_NS)):
        if turn.stamp_ns > end_ns:
            return
        if turn.stamp_ns >= start_ns:
            yield turn


def check_holds(run: "Run", stream: Stream, layout_type: str) -> None:
    if LAYOUT_TYPES.get(stream.type) != layout_type:
        what = {POINT_CLOUD: "a point cloud", RADAR_SCAN: "a radar's echoes"}[layout_type]
        raise UsageError(f"{stream.topic} in {run.path} holds {stream.type}, which is not {what}")


def cloud_points(array: StoredArray) -> tuple[StoredCloud, NDArray[np.void]]:
    cloud = array.layout
    shape = (cloud.width,) if cloud.height == 1 else (cloud.height, cloud.width)
    points = np.ndarray(shape, point_dtype(cloud), array.decoded())
    return StoredCloud(array.stamp_ns, cloud.header.frame_id), points


def turn_echoes(array: StoredArray) -> tuple[StoredTurn, NDArray[np.uint8]]:
    scan = array.layout
    spokes = (np.array(each, np.float32) for each in (scan.azimuth_rad, scan.time_s, scan.range_m))
    azimuth_rad, time_s, range_m = spokes
    turn = StoredTurn(
        array.stamp_ns, scan.header.frame_id, azimuth_rad, time_s, range_m, scan.doppler_mode
    )
    return turn, array.decoded().reshape(len(time_s), scan.samples_per_spoke)
