"""A GNSS receiver's streams: one message for each epoch, and a gap for each that is missing."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.sink import Output, Sink, key_values
from reeds_ros.geometry.geodesy import enu_from_body_xyzw
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.sensors.cadence import Cadence, Missed
from reeds_ros.sensors.gnss import UNKNOWN, Attitude, Position, Quality, Velocity

# How long what a receiver said still counts. Over two epochs of the slowest, at 1 Hz.
FRESH_NS = 2_500_000_000
# Given with a value of zero, for an axis that was not measured.
UNMEASURED_VARIANCE = 1e6

OUT_OF_ORDER = "epoch repeated or out of order"

_REORDERING_NS = 10 * 10**9
_LEAP_NS = 3600 * 10**9
# NavSatStatus by GGA's quality. Dead reckoning and typed positions are no fix.
_NO_FIX = -1
_FIX_STATUS = {1: 0, 2: 1, 3: 0, 4: 2, 5: 2, 9: 1, Quality().code: 0}
_COVARIANCE_APPROXIMATED, _COVARIANCE_DIAGONAL = 1, 2


class Rank(IntEnum):
    """Where several sources give one stream, the highest that is being heard has it."""

    UNTIMED = 0
    SENTENCE = 1
    BINARY = 2


class Epochs:
    """Decides which epochs go into some streams, and records those that never came."""

    def __init__(self, sink: Sink, *outputs: Output) -> None:
        self.cadence = Cadence()
        self._sink = sink
        self._outputs = outputs
        self._rank = Rank.UNTIMED
        self._last_ns = self._arrival_ns = 0
        self._was_broken = False

    def admit(self, rank: Rank, stamp_ns: int, arrival_ns: int, *, twice: bool = False) -> bool:
        """With `twice`, another sentence may rightly have told this epoch already."""
        step_ns = stamp_ns - self._last_ns
        if rank < self._rank and abs(step_ns) < FRESH_NS:
            return False
        if Rank.UNTIMED in (rank, self._rank):
            self._start_again()
        elif -_REORDERING_NS < step_ns <= 0:
            if rank == self._rank and not twice:
                self._sink.reject(OUT_OF_ORDER)
            return False
        elif not 0 < step_ns < max(arrival_ns - self._arrival_ns, 0) + _LEAP_NS:
            self._start_again()
            self._gap(Missed((stamp_ns, stamp_ns), 0), "the receiver's time jumped")
        elif rank != self._rank:
            if rank < self._rank:
                self._record(self.cadence.add(stamp_ns))
            self._start_again()
        self._record(self.cadence.add(stamp_ns))
        if self._was_broken:  # told later, the outage would have been reckoned too
            self._record(self.cadence.settle())
        self._was_broken = False
        self._rank, self._last_ns, self._arrival_ns = rank, stamp_ns, arrival_ns
        return True

    def settle(self) -> None:
        """The input has ended, or its link has broken."""
        self._record(self.cadence.settle())
        self._was_broken = True
        if not self.cadence.period_ns:
            self.cadence = Cadence()

    def _start_again(self) -> None:
        self._record(self.cadence.settle())
        self.cadence = Cadence()

    def _record(self, losses: list[Missed]) -> None:
        for missed in losses:
            self._gap(missed, "epochs missing from the receiver's times")

    def _gap(self, missed: Missed, cause: str) -> None:
        for output in self._outputs:
            self._sink.gap(output, missed.span_ns, missed.count, cause, estimated=not missed.count)


class GnssStreams:
    """Declares fix, attitude, velocity and status on a driver, and writes their messages."""

    def __init__(self, driver: Driver[Any]) -> None:
        self._driver = driver
        self._fix = driver.output("fix", "sensor_msgs/msg/NavSatFix", steady=True)
        self._attitude = driver.output("attitude", "sensor_msgs/msg/Imu", steady=True)
        self._velocity = driver.output(
            "velocity", "geometry_msgs/msg/TwistWithCovarianceStamped", steady=True
        )
        self._status = driver.output("status", "reeds_ros/msg/GnssStatus", steady=True)
        self.fixes = Epochs(driver.sink, self._fix, self._status)
        self.attitudes = Epochs(driver.sink, self._attitude)
        self.velocities = Epochs(driver.sink, self._velocity)

    def write_fix(
        self,
        stamp_ns: int,
        position: Position,
        quality: Quality,
        extras: Mapping[str, str],
        *,
        result_code: int = -1,
        approximate: bool = False,
    ) -> None:
        """`approximate`: the deviations are not quite this position's own."""
        status = _FIX_STATUS.get(quality.code, _NO_FIX) if position.is_known else _NO_FIX
        known = position.is_known and all(each > 0 for each in position.deviations_m)
        kind = _COVARIANCE_APPROXIMATED if approximate else _COVARIANCE_DIAGONAL
        self._driver.emit(
            self._fix,
            stamp_ns,
            status=message_class("sensor_msgs/msg/NavSatStatus")(status, 0),
            latitude=position.latitude_deg,
            longitude=position.longitude_deg,
            altitude=position.height_m,
            position_covariance=np.diag(position.deviations_m if known else [0.0] * 3).ravel() ** 2,
            position_covariance_type=kind if known else 0,
        )
        self._driver.emit(
            self._status,
            stamp_ns,
            quality=quality.code,
            satellites=quality.satellites,
            hdop=quality.hdop,
            correction_age_s=quality.correction_age_s,
            result_code=result_code,
            extras=key_values(extras),
        )

    def write_attitude(self, stamp_ns: int, attitude: Attitude) -> None:
        """Nothing without a heading."""
        if math.isnan(attitude.angles_deg[0]):
            return
        xyzw = enu_from_body_xyzw(*_or_zero(attitude.angles_deg))
        deviations = [math.radians(each) for each in attitude.deviations_deg]
        zero, no_estimate = _vector(UNKNOWN), np.array([-1.0] + [0.0] * 8)
        self._driver.emit(
            self._attitude,
            stamp_ns,
            orientation=message_class("geometry_msgs/msg/Quaternion")(*xyzw),
            orientation_covariance=_covariance(attitude.angles_deg[::-1], deviations[::-1]),
            angular_velocity=zero,
            angular_velocity_covariance=no_estimate,
            linear_acceleration=zero,
            linear_acceleration_covariance=no_estimate,
        )

    def write_velocity(self, stamp_ns: int, velocity: Velocity) -> None:
        """Nothing without a speed over the ground."""
        if math.isnan(sum(velocity.enu_m_s[:2])):
            return
        twist = message_class("geometry_msgs/msg/TwistWithCovariance")(
            message_class("geometry_msgs/msg/Twist")(_vector(velocity.enu_m_s), _vector(UNKNOWN)),
            _covariance(velocity.enu_m_s + UNKNOWN, velocity.deviations_m_s + UNKNOWN),
        )
        header = header_message(stamp_ns, f"{self._driver.name}_enu")
        message = message_class(self._velocity.type)(header, twist)
        self._driver.sink.write(self._velocity, stamp_ns, serialize(message))

    def settle(self) -> None:
        for epochs in (self.fixes, self.attitudes, self.velocities):
            epochs.settle()


def _or_zero(values: Sequence[float]) -> list[float]:
    return [0.0 if math.isnan(value) else value for value in values]


def _vector(values: Sequence[float]) -> object:
    return message_class("geometry_msgs/msg/Vector3")(*_or_zero(values))


def _covariance(values: Sequence[float], deviations: Sequence[float]) -> NDArray[np.float64]:
    """A variance of zero is ROS's word for unknown."""
    variances = [
        UNMEASURED_VARIANCE if math.isnan(value) else deviation**2
        for value, deviation in zip(values, _or_zero(deviations), strict=True)
    ]
    return np.diag(variances).ravel()
