"""A run's fixes, attitudes and inertial samples, as arrays in order of their headers' stamps."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.log import Run
from reeds_ros.log.messages import nanoseconds, serialize

Rows = NDArray[np.void]
SAMPLE = np.dtype([("stamp_ns", "i8"), ("gyro_rad_s", "f8", 3), ("force_m_s2", "f8", 3)])
# A place is latitude, longitude and height. Deviations are east, north, up; and roll, pitch, yaw.
FIX = np.dtype([("stamp_ns", "i8"), ("place", "f8", 3), ("deviations_m", "f8", 3)])
ATTITUDE = np.dtype([("stamp_ns", "i8"), ("xyzw", "f8", 4), ("deviations_rad", "f8", 3)])

_IMU, _FIX = "sensor_msgs/msg/Imu", "sensor_msgs/msg/NavSatFix"
_STATUS = "reeds_ros/msg/GnssStatus"
_QUALITY = np.dtype([("stamp_ns", "i8"), ("quality", "i8")])
# By GGA's quality. Receivers flatter their float solutions most.
_LEAST_DEVIATION_M = {1: 1.0, 2: 0.3, 4: 0.005, 5: 0.15}
_UNSTATED_DEVIATION_M = {1: 3.0, 2: 1.0, 4: 0.02, 5: 0.5}
_DEAD_RECKONING = 6
_NO_HEIGHT_M = 100.0
_UNSTATED_DEVIATION_RAD = np.radians(0.5)
# An Imu in CDR: the encoding, the stamp and the length of the frame's name. After that name, and
# aligned, come the orientation, the rates and the forces, each with its covariance.
_LITTLE_ENDIAN = b"\0\1"
_IMU_HEAD, _IMU_TAIL = struct.Struct("<2s2xiII"), struct.Struct("<104x4d64x4d64x")


@dataclass(frozen=True)
class Sources:
    """Topics, where the run has several. `antenna_m` is in the IMU's frame."""

    imu: str | None = None
    fix: str | None = None
    antenna_m: Sequence[float] | None = None


@dataclass(frozen=True, eq=False)
class Navigation:
    """`unusable` counts the messages of each topic that held no measurement.

    The samples' stamps have the calibration's time offset added, so all are of one clock.
    """

    samples: Rows
    fixes: Rows
    attitudes: Rows
    imu_from_gnss: NDArray[np.float64]
    imu_from_body: NDArray[np.float64]
    body_frame: str
    unusable: dict[str, int]


def read_navigation(run: Run, sources: Sources) -> Navigation:
    fix = _only(run, _FIX, sources.fix, "--fix")
    receiver = fix.rpartition("/")[0]
    attitude, status = f"{receiver}/attitude", f"{receiver}/status"
    imu = _only(run, _IMU, sources.imu or run.roles.get("imu"), "--imu", but_for=attitude)
    imu_frame, gnss_frame = run.frame_id(imu), run.frame_id(fix)
    imu_from_gnss = run.calibration.transform(imu_frame, gnss_frame)
    has_attitude = imu_from_gnss is not None and _holds(run, attitude, _IMU)
    if imu_from_gnss is None and sources.antenna_m is None:
        raise UsageError(
            f"{run.path} has no transform between {imu_frame!r:.60} and {gnss_frame!r:.60}; "
            "give the antenna's place in the IMU's frame as --antenna X Y Z"
        )
    imu_from_gnss = np.eye(4) if imu_from_gnss is None else imu_from_gnss
    if sources.antenna_m is not None:
        imu_from_gnss[:3, 3] = sources.antenna_m
    imu_from_body = run.calibration.transform(imu_frame, BASE_FRAME)

    fixes = _rows(_parsed(run, fix, _fix), FIX)
    qualities = np.zeros(0, _QUALITY)
    if _holds(run, status, _STATUS):
        qualities = _rows(_parsed(run, status, lambda message: (message.quality,)), _QUALITY)
    read = {fix: _rated(fixes, qualities), imu: _rows(_samples(run, imu), SAMPLE)}
    for topic, rows in read.items():
        if len(rows) < 2:
            raise DataError(run.path, "it holds no usable measurements", place=topic)
    read[imu]["stamp_ns"] += run.calibration.time_offsets_ns.get(imu, 0)
    if has_attitude:
        read[attitude] = _rows(_parsed(run, attitude, _attitude), ATTITUDE)
    return Navigation(
        read[imu],
        read[fix],
        read.get(attitude, np.zeros(0, ATTITUDE)),
        imu_from_gnss,
        np.eye(4) if imu_from_body is None else imu_from_body,
        imu_frame if imu_from_body is None else BASE_FRAME,
        {topic: run.streams[topic].messages - len(rows) for topic, rows in read.items()},
    )


def _holds(run: Run, topic: str, kind: str) -> bool:
    return topic in run.streams and run.streams[topic].type == kind


def _only(run: Run, kind: str, named: str | None, flag: str, but_for: str = "") -> str:
    if named:
        if (stream := run.stream(named)).type != kind:
            raise UsageError(f"{flag} needs {kind}, but {stream.topic} holds {stream.type}")
        return stream.topic
    filled = (stream for stream in run.streams.values() if stream.messages)
    found = sorted(each.topic for each in filled if each.type == kind and each.topic != but_for)
    if not found:
        raise DataError(run.path, f"it has no {kind}; record both the GNSS receiver and the IMU")
    if len(found) > 1:
        raise UsageError(f"{run.path} has {', '.join(found)}; choose one with {flag}")
    return found[0]


def _parsed(
    run: Run, topic: str, values: Callable[[Any], tuple[Any, ...] | None]
) -> Iterator[tuple[Any, ...]]:
    messages = map(run.deserialize, run.messages(topic))
    return ((nanoseconds(m.header.stamp), *row) for m in messages if (row := values(m)))


def _rows(found: Iterable[tuple[Any, ...]], dtype: np.dtype[np.void]) -> Rows:
    """Without those that are not finite, or repeat a stamp."""
    rows = np.fromiter(found, dtype)
    is_sound = np.ones(len(rows), np.bool_)
    for name in (dtype.names or ())[1:]:
        is_sound &= (np.abs(rows[name]) < 1e6).all(axis=tuple(range(1, rows[name].ndim)))
    kept = np.flatnonzero(is_sound)
    return np.asarray(rows[kept[np.unique(rows["stamp_ns"][kept], return_index=True)[1]]])


def _samples(run: Run, topic: str) -> Iterator[tuple[Any, ...]]:
    """At a thousand a second, parsing each one whole would take longer than smoothing them."""
    for message in run.messages(topic):
        if not (unpacked := _unpacked(message.data)):
            unpacked = _unpacked(serialize(run.deserialize(message)))
            assert unpacked
        stamp_ns, values = unpacked
        if not min(values[3], values[7]) < 0:
            yield stamp_ns, values[:3], values[4:7]


def _unpacked(data: bytes | memoryview) -> tuple[int, tuple[float, ...]] | None:
    """The stamp; the rates and the forces, each with its first variance. None for other bytes."""
    if (start := len(data) - _IMU_TAIL.size) < _IMU_HEAD.size:
        return None
    encoding, seconds, rest_ns, length = _IMU_HEAD.unpack_from(data)
    if encoding != _LITTLE_ENDIAN or start != _IMU_HEAD.size + length + (4 - length) % 8:
        return None
    return seconds * 10**9 + rest_ns, _IMU_TAIL.unpack_from(data, start)


def _fix(message: Any) -> tuple[Any, ...] | None:  # noqa: ANN401
    if message.status.status < 0 or not abs(message.latitude) <= 90:
        return None
    is_stated = message.position_covariance_type != 0
    deviations_m = np.sqrt(np.abs(message.position_covariance[::4])) * is_stated
    if np.isnan(height_m := message.altitude):
        height_m, deviations_m[2] = 0.0, _NO_HEIGHT_M
    return (message.latitude, message.longitude, height_m), deviations_m


def _attitude(message: Any) -> tuple[Any, ...] | None:  # noqa: ANN401
    q, variances = message.orientation, message.orientation_covariance[::4]
    if variances.min() < 0 or not abs(q.x) + abs(q.y) + abs(q.z) + abs(q.w) > 0.5:
        return None
    return (q.x, q.y, q.z, q.w), np.where(variances, np.sqrt(variances), _UNSTATED_DEVIATION_RAD)


def _rated(fixes: Rows, qualities: Rows) -> Rows:
    """No fix is taken to be better than its kind of solution can be."""
    found = nearest(qualities["stamp_ns"], fixes["stamp_ns"], SAME_STAMP_NS)
    kinds = np.append(qualities["quality"], -1)[found]
    least_m = np.array([_LEAST_DEVIATION_M.get(kind, 0.005) for kind in kinds.tolist()])
    unstated_m = np.array([_UNSTATED_DEVIATION_M.get(kind, 3.0) for kind in kinds.tolist()])
    stated_m = fixes["deviations_m"]
    fixes["deviations_m"] = np.where(
        stated_m, np.maximum(stated_m, least_m[:, None]), unstated_m[:, None]
    )
    return np.asarray(fixes[kinds != _DEAD_RECKONING])
