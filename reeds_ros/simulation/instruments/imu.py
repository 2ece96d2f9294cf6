"""A KVH 1775: formats A to C, and the commands that set it up."""

import math
import re
import zlib
from collections.abc import Mapping

import numpy as np

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments.instrument import Installation, Instrument, Sent
from reeds_ros.simulation.shapes import Points

# Standard deviations: of the bias that a unit keeps, and of the noise at one sample a second.
GYRO_BIAS_RAD_S = math.radians(0.5) / 3600
GYRO_NOISE_RAD_S = math.radians(0.012) / 60
ACCELEROMETER_BIAS_M_S2 = 0.002
ACCELEROMETER_NOISE_M_S2 = 0.0012
TEMPERATURE_C = 31.0

# The factory's setting comes first.
_CHOICES = {
    "CONFIG": ("0", "1"),
    "OUTPUTFMT": ("A", "B", "C"),
    "ROTFMT": ("DELTA", "RATE"),
    "ROTUNITS": ("RAD", "DEG"),
    "LINFMT": ("ACCEL", "DELTA"),
    "LINUNITS": ("METERS", "FEET"),
    "TEMPUNITS": ("C", "F", "C_100", "F_100"),
    "DR": ("1000", "1", "5", "10", "25", "50", "100", "250", "500", "750", "3600", "5000"),
    "MSYNC": ("IMU", "EXT"),
    "BAUD": ("921600", "9600", "19200", "38400", "57600", "115200", "460800", "576000", "4147200"),
}
_FACTORY = {name: choices[0] for name, choices in _CHOICES.items()}
_START = [("header", ">u4"), ("gyro", ">f4", 3), ("acceleration", ">f4", 3)]
_COUNTER = [("status", "u1"), ("sequence", "u1")]
_FRAMES = {
    "A": (0xFE81FF55, np.dtype([*_START, *_COUNTER, ("temperature", ">i2")])),
    "B": (0xFE81FF56, np.dtype([*_START, ("time_us", ">u4"), *_COUNTER, ("temperature", ">i2")])),
    "C": (0xFE81FF57, np.dtype([*_START, ("shared", ">f4"), *_COUNTER])),
}
_HEALTHY = bytes.fromhex("FE8100AA 7F7F7F7F7F7F 23")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MAX_COMMAND = 80


def checksum(data: bytes) -> bytes:
    """CRC-32/MPEG-2, which is zlib's with every bit mirrored and no final inversion."""
    mirrored = zlib.crc32(data.translate(_MIRRORED)) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4, "little").translate(_MIRRORED)


class Imu(Instrument):
    """`settings` are those that differ from the factory's, in the words of the commands."""

    tick_ns = 100_000_000
    state: Mapping[str, str]

    def __init__(self, installation: Installation, settings: Mapping[str, str]) -> None:
        super().__init__(installation)
        self.state = {**_FACTORY, **settings}
        self._typed = b""
        biases = installation.random().standard_normal((2, 3))
        self._gyro_bias_rad_s = GYRO_BIAS_RAD_S * biases[0]
        self._accelerometer_bias_m_s2 = ACCELEROMETER_BIAS_M_S2 * biases[1]

    def tick(self, index: int) -> list[Sent]:
        rate_hz = int(self.state["DR"])
        first, end = (-(-each * self.tick_ns * rate_hz // 10**9) for each in (index, index + 1))
        # Nothing is wired to its input for an external clock.
        if first == end or self.state["CONFIG"] == "1" or self.state["MSYNC"] == "EXT":
            return []
        numbers = np.arange(first, end)
        times_ns = numbers * 10**9 // rate_hz
        gyro, acceleration, field_gauss = self._measure(index, times_ns, rate_hz)
        slots = np.column_stack([np.full(len(numbers), self._temperature()), field_gauss])
        header, layout = _FRAMES[self.state["OUTPUTFMT"]]
        fields = {
            "header": header,
            "gyro": gyro,
            "acceleration": acceleration,
            "time_us": times_ns // 1000 % (1 << 32),
            "shared": slots[numbers - first, numbers % 4],
            "status": 0x77,
            "sequence": numbers % 128,
            "temperature": round(self._temperature()),
        }
        frames = np.zeros(len(numbers), layout)
        for name in layout.names or ():
            frames[name] = fields[name]
        wire_ns = (layout.itemsize + 4) * 10 * 10**9 // int(self.state["BAUD"])
        bodies = frames.view(f"V{layout.itemsize}").tolist()
        return [
            Sent(time_ns + wire_ns, body + checksum(body))
            for time_ns, body in zip(times_ns.tolist(), bodies, strict=True)
        ]

    def hear(self, data: bytes, time_ns: int) -> list[Sent]:
        *lines, rest = re.split(rb"[\r\n]", self._typed + data)
        self._typed = rest[-_MAX_COMMAND:]
        answers = (self._obey(line.decode("latin-1").strip().upper()) for line in lines if line)
        return [Sent(time_ns, answer) for answer in answers if answer]

    def _obey(self, command: str) -> bytes:
        name, _, value = command[1:].partition(",")
        if command == "?BIT":
            return _HEALTHY
        if name != "CONFIG" and self.state["CONFIG"] == "0":
            return b""
        if command == "=RSTCFG":
            self.state = {**_FACTORY, "CONFIG": "1"}
            return b"RSTCFG\r\n"
        if command.startswith("=") and value in _CHOICES.get(name, ()):
            self.state = {**self.state, name: value}
        elif command != f"?{name}" or name not in _CHOICES:
            return b"INVALID\r\n"
        return b"" if command == "=CONFIG,0" else f"{name},{self.state[name]}\r\n".encode()

    def _measure(self, index: int, times_ns: np.ndarray, rate_hz: int) -> tuple[Points, ...]:
        """In the units that are set. A delta is the rate at the sample's time, over one period."""
        motion = self.installation.follow(times_ns)
        noise = self.installation.random(0, index).standard_normal((2, len(times_ns), 3))
        noise *= math.sqrt(rate_hz)
        gyro = motion.in_device(motion.turn_rad_s + earth.ROTATION_RAD_S)
        gyro += self._gyro_bias_rad_s + GYRO_NOISE_RAD_S * noise[0]
        coriolis_m_s2 = 2 * np.cross(earth.ROTATION_RAD_S, motion.velocity_m_s)
        force = motion.in_device(motion.acceleration_m_s2 + coriolis_m_s2 - earth.GRAVITY_M_S2)
        force += self._accelerometer_bias_m_s2 + ACCELEROMETER_NOISE_M_S2 * noise[1]
        if self.state["ROTUNITS"] == "DEG":
            gyro = np.degrees(gyro)
        if self.state["ROTFMT"] == "DELTA":
            gyro /= rate_hz
        if self.state["LINFMT"] == "ACCEL":
            force /= 9.80665
        else:
            force /= rate_hz * (0.3048 if self.state["LINUNITS"] == "FEET" else 1)
        field_gauss = np.broadcast_to(earth.MAGNETIC_FIELD_T * 1e4, gyro.shape)
        return gyro, force, motion.in_device(field_gauss)

    def _temperature(self) -> float:
        unit = self.state["TEMPUNITS"]
        degrees = TEMPERATURE_C * 1.8 + 32 if unit.startswith("F") else TEMPERATURE_C
        return degrees * (100 if unit.endswith("_100") else 1)
