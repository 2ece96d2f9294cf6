"""What a rig file says of a Flir Oryx."""

import math
from dataclasses import replace
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.settings import DeviceSettings, Section
from reeds_ros.geometry import Camera
from reeds_ros.log import Transform
from reeds_ros.sensors.packed10 import packed_bytes

MONO_RATE_HZ, COLOUR_RATE_HZ = 91.0, 40.0
# Of packed 10-bit, for a daylight picture with sensor noise, rounded up.
_CODED_SHARE = 0.65
_BODY_FROM_OPTICAL = [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]
_DISTORTION_MODELS = {5: "plumb_bob", 8: "rational_polynomial"}


def _one_camera(text: str) -> str:
    try:
        address = IPv4Address(text)
    except ValueError:
        raise ValueError("should be an IPv4 address, such as 192.168.10.2") from None
    if address.is_multicast or address.is_unspecified or address.is_reserved:
        raise ValueError("should be the address of one camera")
    return text


def _has_a_model(distortion: tuple[float, ...]) -> tuple[float, ...]:
    if len(distortion) not in _DISTORTION_MODELS:
        raise ValueError("should be k1, k2, p1, p2, k3, with or without k4, k5, k6 after them")
    return distortion


class Trigger(Section):
    """A leader signals its exposures on a line, and a follower exposes at that signal."""

    role: Literal["leader", "follower"]
    line: int = Field(ge=0, le=6)
    edge: Literal["rising", "falling"] = "rising"


class Intrinsics(Section):
    """Of the picture as it is recorded. The first pixel's centre is (0, 0)."""

    focal_px: tuple[PositiveFloat, PositiveFloat]
    centre_px: tuple[float, float]
    distortion: Annotated[tuple[float, ...], AfterValidator(_has_a_model)] = (0.0,) * 5


class OryxSettings(DeviceSettings):
    """With no `exposure_s` or `gain_db`, the camera chooses it."""

    address: Annotated[str, AfterValidator(_one_camera)]
    width: int = Field(default=3208, ge=8, le=16384, multiple_of=4)
    height: int = Field(default=2200, ge=2, le=16384, multiple_of=2)
    colour: bool = False
    rate_hz: float = Field(default=MONO_RATE_HZ, ge=0.1, le=1000)
    exposure_s: PositiveFloat | None = None
    gain_db: float | None = None
    field_of_view_deg: float = Field(default=43.2, gt=0, lt=180)
    intrinsics: Intrinsics | None = None
    ptp: bool = True
    trigger: Trigger | None = None
    stamped_at: Literal["exposure_start", "exposure_end"] = "exposure_end"
    packet_bytes: int | None = Field(default=None, ge=576, le=65535)
    nvenc_gpu: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _settles_the_rate(self) -> Self:
        if self.colour and "rate_hz" not in self.model_fields_set:
            object.__setattr__(self, "rate_hz", COLOUR_RATE_HZ)
        if self.exposure_s and self.exposure_s * self.rate_hz > 1:
            raise ValueError(
                f"an exposure_s of {self.exposure_s:g} seconds is longer than a frame at "
                f"{self.rate_hz:g} Hz"
            )
        return self

    @property
    def frame_format(self) -> FrameFormat:
        return FrameFormat(self.width, self.height, 10, "rggb" if self.colour else "mono")

    @property
    def wire_bytes_per_s(self) -> float:
        return packed_bytes(self.frame_format) * self.rate_hz

    @property
    def bytes_per_s(self) -> float:
        return _CODED_SHARE * self.wire_bytes_per_s

    def claims(self) -> list[str]:
        return [f"the camera at {self.address}"]

    def cameras(self, name: str) -> dict[str, Camera]:
        focal_px = self.width / 2 / math.tan(math.radians(self.field_of_view_deg) / 2)
        lens = self.intrinsics or Intrinsics(
            focal_px=(focal_px, focal_px), centre_px=((self.width - 1) / 2, (self.height - 1) / 2)
        )
        size, model = (self.width, self.height), _DISTORTION_MODELS[len(lens.distortion)]
        camera = Camera.pinhole(f"{name}_optical", size, lens.focal_px, lens.centre_px)
        return {f"/{name}/image": replace(camera, d=lens.distortion, distortion_model=model)}

    def transforms(self, name: str) -> list[Transform]:
        optical = Transform(name, f"{name}_optical", np.array(_BODY_FROM_OPTICAL, np.float64))
        return [*super().transforms(name), optical]
