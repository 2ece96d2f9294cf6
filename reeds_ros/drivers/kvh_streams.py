"""The KVH's streams, in SI units, with a gap for each message that lost frames would have made."""

import math
import struct
from typing import Any

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.kvh_settings import Units
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.sensors import kvh
from reeds_ros.sensors.kvh_stamps import Stamped

INVALID_SENSOR = "sensor marked invalid, stored as NaN"

_GROUP = 4
_STATUS_BITS = (0, 1, 2, 4, 5, 6)
_UNKNOWN = (0.0,) * 9
_NO_ESTIMATE = (-1.0, *_UNKNOWN[1:])
_NO_ORIENTATION = (0.0, 0.0, 0.0, 1.0, *_NO_ESTIMATE)


class _Stream:
    """Of a type that is a header and then only doubles, which one `struct` call can write."""

    def __init__(self, driver: Driver[Any], leaf: str, type_name: str, doubles: int) -> None:
        self._output = driver.output(leaf, type_name, steady=True)
        self.last: tuple[int, int] | None = None
        self._sink = driver.sink
        stamped = message_class("sensor_msgs/msg/Temperature")(header_message(0, driver.name), 0, 0)
        header = serialize(stamped)[:-16]
        self._encoding, self._frame_id = header[:4], header[12:]
        self._layout = struct.Struct(f"<4sII{len(self._frame_id)}s{doubles}d")

    def write(self, number: int, stamp_ns: int, values: tuple[float, ...], doubt: bool) -> None:
        """`number` counts the stream's messages, lost ones included."""
        self.lose_before(number, stamp_ns, doubt)
        seconds, rest_ns = divmod(stamp_ns, 10**9)
        data = self._layout.pack(self._encoding, seconds % 2**32, rest_ns, self._frame_id, *values)
        self._sink.write(self._output, stamp_ns, data)
        self.last = number, stamp_ns

    def lose_before(self, number: int, stamp_ns: int, doubt: bool) -> None:
        if self.last and ((count := max(number - self.last[0] - 1, 0)) or doubt):
            step_ns = (stamp_ns - self.last[1]) // (count + 1) if count else 0
            span_ns = self.last[1] + step_ns, stamp_ns - step_ns
            cause = "the stream broke off" if doubt else "frames lost or damaged on the wire"
            self._sink.gap(self._output, span_ns, count, cause, estimated=doubt)
            self.last = number - 1, span_ns[1]


class KvhStreams:
    """Declares data_raw, and temperature and mag at a quarter of its rate."""

    def __init__(self, driver: Driver[Any], units: Units) -> None:
        self.temperature_c: float | None = None
        self.invalid_samples = 0
        self._sink = driver.sink
        self._units = units
        self._imu = _Stream(driver, "data_raw", "sensor_msgs/msg/Imu", 37)
        self._temperature = _Stream(driver, "temperature", "sensor_msgs/msg/Temperature", 2)
        self._mag = _Stream(driver, "mag", "sensor_msgs/msg/MagneticField", 12)
        self._field: list[Stamped] = []
        self._doubted: set[_Stream] = set()

    def write(self, samples: list[Stamped], period_s: float) -> None:
        gyro, accelerometer = self._units.gyro, self._units.accelerometer
        to_rad_s = kvh.GYRO_UNITS[gyro][1] / (1 if gyro.endswith("/s") else period_s)
        to_m_s2 = kvh.ACCELEROMETER_UNITS[accelerometer][1] / (
            1 if accelerometer == "g" else period_s
        )
        for stamped in samples:
            number, stamp_ns, sample, doubt = stamped
            if doubt:
                self._doubted = {self._temperature, self._mag}
            self._imu.write(number, stamp_ns, self._motion(sample, to_rad_s, to_m_s2), doubt)
            if sample.temperature is not None and number % _GROUP == 0:
                self.temperature_c = kvh.celsius(sample.temperature, self._units.temperature)
                self._write_slow(self._temperature, stamped, (self.temperature_c, 0.0))
            elif sample.magnetic_gauss is not None:
                self._add_to_field(stamped)

    def lose_next(self, count: int, period_ns: float) -> None:
        """For damaged frames at the end of the stream, which no later counter will show."""
        if count and self._imu.last:
            number, stamp_ns = self._imu.last
            self._imu.lose_before(
                number + count + 1, stamp_ns + round((count + 1) * period_ns), False
            )

    def _motion(self, sample: kvh.Sample, to_rad_s: float, to_m_s2: float) -> tuple[float, ...]:
        values, gyros, accelerometers = sample.values, _UNKNOWN, _UNKNOWN
        if invalid := ~sample.status & kvh.ALL_VALID:
            self.invalid_samples += 1
            self._sink.reject(INVALID_SENSOR)
            values = tuple(
                math.nan if invalid >> bit & 1 else value
                for bit, value in zip(_STATUS_BITS, values, strict=True)
            )
            gyros = _NO_ESTIMATE if invalid & 0x07 else _UNKNOWN
            accelerometers = _NO_ESTIMATE if invalid & 0x70 else _UNKNOWN
        gx, gy, gz, ax, ay, az = values
        turning = gx * to_rad_s, gy * to_rad_s, gz * to_rad_s
        force = ax * to_m_s2, ay * to_m_s2, az * to_m_s2
        return _NO_ORIENTATION + turning + gyros + force + accelerometers

    def _add_to_field(self, stamped: Stamped) -> None:
        """The three axes come in turn. The field has the stamp of the middle one."""
        self._field = [*self._field[-2:], stamped]
        first = stamped.number - stamped.number % _GROUP + 1
        if len(self._field) == 3 and self._field[0].number == first:
            field_t = [(each.sample.magnetic_gauss or 0) * kvh.GAUSS_T for each in self._field]
            self._write_slow(self._mag, self._field[1], (*field_t, *_UNKNOWN))

    def _write_slow(self, stream: _Stream, stamped: Stamped, values: tuple[float, ...]) -> None:
        stream.write(stamped.number // _GROUP, stamped.stamp_ns, values, stream in self._doubted)
        self._doubted.discard(stream)
