"""What a rig file says of every device, whatever its kind."""

from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    ValidationInfo,
)

from reeds_ros.geometry import Camera
from reeds_ros.log import Transform

BASE_FRAME = "base_link"

Port = Annotated[int, Field(ge=1, le=65535)]
_Three = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


def _beside_the_rig_file(path: Path, info: ValidationInfo) -> Path:
    try:
        return Path((info.context or {}).get("folder", ""), path.expanduser())
    except RuntimeError:
        raise ValueError("starts with ~, but this machine has no such user") from None


RigPath = Annotated[Path, AfterValidator(_beside_the_rig_file)]


class Section(BaseModel):
    """A part of a rig file."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Mount(Section):
    """As in URDF: the device's place on the boat, then its roll, pitch and yaw about fixed axes."""

    xyz_m: _Three = (0.0, 0.0, 0.0)
    rpy_deg: _Three = (0.0, 0.0, 0.0)

    def base_from_device(self) -> NDArray[np.float64]:
        from scipy.spatial.transform import Rotation  # slow to import

        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xyz", self.rpy_deg, degrees=True).as_matrix()
        pose[:3, 3] = self.xyz_m
        return pose


class DeviceSettings(Section):
    """A device's frame has the device's name, with x forward, y left and z up."""

    driver: str = ""
    host: str = ""
    mount: Mount | None = None
    disk: RigPath | None = None
    priority: int | None = Field(default=None, ge=1, le=99)
    cpus: tuple[NonNegativeInt, ...] = ()

    @property
    def bytes_per_s(self) -> float:
        """What the device adds to a run, at most."""
        return 20e3

    @property
    def hears_ais(self) -> bool:
        """Whether the driver makes pseudonyms."""
        return False

    def claims(self) -> list[str]:
        """What no two devices of a host can share, in words, such as "UDP port 2368"."""
        return []

    def cameras(self, name: str) -> dict[str, Camera]:
        """By image topic."""
        return {}

    def transforms(self, name: str) -> list[Transform]:
        return [Transform(BASE_FRAME, name, self.mount.base_from_device())] if self.mount else []
