"""The KVH's keys in the rig file, and the commands that set the unit to them."""

import re
import time
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from reeds_ros.drivers.driver import LinkError
from reeds_ros.drivers.links import Link, LinkSettings
from reeds_ros.drivers.settings import Section
from reeds_ros.sensors.kvh import ACCELEROMETER_UNITS, GYRO_UNITS, MAX_RATE_HZ

RESUME = b"=CONFIG,0\r\n"

_ANSWER_S = 1.0
_KEPT_BYTES = 64


class Units(Section):
    """What the unit sends. An angle or a speed is the change since the sample before."""

    gyro: Literal["rad/s", "deg/s", "rad", "deg"]
    accelerometer: Literal["g", "m/s", "ft/s"]
    temperature: Literal["C", "F", "C_100", "F_100"]


RATES = Units(gyro="rad/s", accelerometer="g", temperature="C")
FACTORY = Units(gyro="rad", accelerometer="g", temperature="C")


class KvhSettings(LinkSettings):
    """With `configure`, the unit is set to these; without, they say how it is set."""

    baud: PositiveInt = 921600
    format: Literal["A", "B", "C"] = "C"
    rate_hz: Literal[1, 5, 10, 25, 50, 100, 250, 500, 750, 1000, 3600, 5000] = 1000
    configure: bool = True
    units: Units = RATES

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if not self.configure and "units" not in self.model_fields_set:
            raise ValueError(
                "frames do not tell their units, so configure: false needs the key units, such as "
                "{gyro: rad/s, accelerometer: g, temperature: C}"
            )
        if self.configure and self.udp:
            raise ValueError("no command can be sent over udp; set configure: false")
        if self.serial and self.rate_hz > (most_hz := MAX_RATE_HZ.get(self.baud, self.rate_hz)):
            raise ValueError(f"{self.baud} baud carries a rate_hz of {most_hz} at most")
        return self

    @property
    def bytes_per_s(self) -> float:
        return 500.0 * self.rate_hz


def configure(link: Link, settings: KvhSettings) -> None:
    """Leaves the unit sending, even if it refuses a setting. Raises LinkError or OSError."""
    units = settings.units
    try:
        # The first may join half a command that a crash left behind. A unit that was left in its
        # configuration mode need not confirm either, so only the settings' answers count.
        if _command(link, "CONFIG,1") is not True:
            _command(link, "CONFIG,1")
        for setting in (
            f"OUTPUTFMT,{settings.format}",
            f"DR,{settings.rate_hz}",
            *GYRO_UNITS[units.gyro][0],
            *ACCELEROMETER_UNITS[units.accelerometer][0],
            f"TEMPUNITS,{units.temperature}",
        ):
            if not (accepted := _command(link, setting)):
                verb = "did not answer" if accepted is None else "refused"
                raise LinkError(f"the IMU {verb} the command ={setting}")
    finally:
        link.write(RESUME)


def _command(link: Link, setting: str) -> bool | None:
    """Whether the unit accepted it. None if it did not say."""
    link.write(f"={setting}\r\n".encode())
    # A cable that echoes gives the command back with its equals sign.
    answer = re.compile(rb"(?<!=)%b[\r\n]|(INVALID)" % setting.encode(), re.IGNORECASE)
    deadline_s, heard = time.monotonic() + _ANSWER_S, b""
    while time.monotonic() < deadline_s:
        heard = heard[-_KEPT_BYTES:] + link.read()
        if found := answer.search(heard):
            return not found[1]
    return None
