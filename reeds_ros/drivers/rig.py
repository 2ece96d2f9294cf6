"""A boat's devices, and the hosts that record them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from reeds_ros.drivers.settings import BASE_FRAME, DeviceSettings, RigPath, Section
from reeds_ros.errors import UsageError, suggest
from reeds_ros.log import Calibration
from reeds_ros.log.carrying import Carried, Source


def _ros_name(name: str) -> str:
    usable = name.isascii() and name.isidentifier() and name[0] != "_" and "__" not in name
    if not usable or len(name) > 64:
        raise ValueError("a name starts with a letter, and has up to 64 of a-z, A-Z, 0-9 and _")
    return name


Name = Annotated[str, AfterValidator(_ros_name)]


class HostSettings(Section):
    """A recording stops when a disk has `reserve_gb` left, and warns `warn_minutes` before."""

    reserve_gb: PositiveFloat = 5.0
    warn_minutes: PositiveFloat = 10.0


class RigFile(Section):
    """The top of the file. Each device is checked by its driver's own model."""

    format: int = Field(default=1, ge=1, le=1)
    name: str = Field(min_length=1, max_length=40)
    simulated: bool = False
    placeholder_mounts: bool = False
    calibration: RigPath | None = None
    roles: dict[str, str] = Field(default_factory=dict)
    hosts: dict[Name, HostSettings | None] = Field(min_length=1, max_length=100)
    devices: dict[Name, dict[str, object]] = Field(min_length=1, max_length=500)


@dataclass(frozen=True)
class Rig:
    """`text` may hold passwords, so it goes only to the drivers.

    `source` is the earlier calibration that it names, and `carried` what that makes of this rig.
    """

    path: Path
    text: str
    name: str
    simulated: bool
    placeholder_mounts: bool
    roles: Mapping[str, str]
    hosts: Mapping[str, HostSettings]
    devices: Mapping[str, DeviceSettings]
    source: Source | None = None
    carried: Carried | None = None

    def __repr__(self) -> str:
        return f"Rig({self.path})"

    def choose_host(self, host: str | None, machine_name: str = "") -> str:
        """The one named, or else the only one, or else the one with the machine's name."""
        if not host:
            host = next(iter(self.hosts)) if len(self.hosts) == 1 else machine_name
            if host not in self.hosts:
                hosts = ", ".join(self.hosts)
                raise UsageError(f"{self.path} has several hosts; say which this is: {hosts}")
        if host not in self.hosts:
            raise UsageError(f"{self.path} has no host {host!r}; {suggest(host, self.hosts)}")
        return host

    def devices_of(self, host: str) -> dict[str, DeviceSettings]:
        return {name: device for name, device in self.devices.items() if device.host == host}

    def ptp_of(self, host: str) -> str | None:
        """The device that watches the host's clock."""
        return next(
            (name for name, each in self.devices_of(host).items() if each.driver == "ptp"), None
        )

    def calibration(self) -> Calibration:
        """That with which a run begins."""
        return self.carried.calibration if self.carried else self.own_calibration()

    def unmeasured(self) -> list[str]:
        """The devices whose mounts are placeholders still."""
        mounted = [
            n for n, device in self.devices.items() if self.placeholder_mounts and device.mount
        ]
        if not self.carried:
            return mounted
        pairs = (
            [each.transform(BASE_FRAME, name) for name in mounted]
            for each in (self.own_calibration(), self.calibration())
        )
        # One device holds base_link through a calibration. If all stayed, there was none.
        if all(map(np.array_equal, *pairs)):
            return mounted
        return [name for name in mounted if name not in self.carried.frames]

    def own_calibration(self) -> Calibration:
        """Of the mounts and lenses in the file."""
        devices = self.devices.items()
        return Calibration(
            {t: camera for name, device in devices for t, camera in device.cameras(name).items()},
            [transform for name, device in devices for transform in device.transforms(name)],
        )

    def description(self) -> dict[str, object]:
        """Every setting, defaults included, with passwords masked."""
        return {
            "name": self.name,
            "simulated": self.simulated,
            "placeholder_mounts": self.placeholder_mounts,
            "calibration": self.source
            and {"path": str(self.source.folder), "hash": self.source.hash},
            "roles": dict(self.roles),
            "hosts": {name: host.model_dump() for name, host in self.hosts.items()},
            "devices": {
                name: device.model_dump(mode="json", exclude_none=True)
                for name, device in self.devices.items()
            },
        }
