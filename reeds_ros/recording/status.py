"""What a host and its drivers' processes tell each other."""

from enum import IntEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from reeds_ros.drivers.sink import Clock


class Kind(IntEnum):
    HOST_CLOCK = 1
    STATUS = 2


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class ClockSince(_Record):
    since_ns: int
    clock: Clock


class Plan(_Record):
    """What a driver's process starts with. `cause` says why the last process ended."""

    rig_path: Path
    rig_text: str = Field(repr=False)
    device: str
    run: Path
    ais_key: bytes = Field(repr=False)
    host_clock: ClockSince
    cause: str


class StreamCounts(_Record):
    stored: int
    lost: int
    lost_packets: int
    gaps: int
    rate_hz: float


class DeviceStatus(_Record):
    """`problem` says why the device gives no data. `failed` is set as its process ends."""

    problem: str | None = "starting"
    failed: bool = False
    streams: dict[str, StreamCounts] = Field(default_factory=dict)
    rejected: dict[str, int] = Field(default_factory=dict)
    backlog_s: float = 0.0
    clock: ClockSince | None = None
    warning: str | None = None
    facts: dict[str, str] = Field(default_factory=dict)

    @property
    def is_starting(self) -> bool:
        """Whether the driver has yet to finish its first try at the device."""
        return self.problem in ("starting", "connecting")
