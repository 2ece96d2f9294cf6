"""Sets an Oryx's features from the rig file, whatever state the camera was left in."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from reeds_ros.drivers.oryx_aravis import CHUNKS, Device, RefusedError
from reeds_ros.drivers.oryx_settings import OryxSettings

# Of a frame's period; the rest is for the sensor to start its read-out.
_LONGEST_EXPOSURE = 0.9
_PLAIN_SAMPLES = {
    "BinningHorizontal": 1,
    "BinningVertical": 1,
    "ReverseX": False,
    "ReverseY": False,
    "GammaEnable": False,
}


@dataclass
class Setup:
    """What the camera made of the settings. `lacks` names what the driver goes on without."""

    model: str = ""
    serial: str = ""
    rate_hz: float = math.nan
    exposure_s: float = math.nan
    gain_db: float = math.nan
    packet_bytes: int = 0
    link_bytes_per_s: int | None = None
    chunks: bool = False
    lacks: list[str] = field(default_factory=list)


def set_up(device: Device, settings: OryxSettings, mtu: int) -> Setup:
    """Raises LinkError if the camera cannot do what the rig file asks for."""
    return _Steps(device, settings).run(mtu)


class _Steps:
    def __init__(self, device: Device, settings: OryxSettings) -> None:
        self._device = device
        self._settings = settings
        self._setup = Setup(rate_hz=settings.rate_hz)

    def run(self, mtu: int) -> Setup:
        device, setup = self._device, self._setup
        with suppress(RefusedError):  # It may not have been acquiring.
            device.execute("AcquisitionStop")
        setup.model = device.get("DeviceModelName", str)
        with self._optional("DeviceSerialNumber"):
            setup.serial = device.get("DeviceSerialNumber", str)
        device.set("AcquisitionMode", "Continuous")
        device.set("TriggerSelector", "FrameStart")
        device.set("TriggerMode", "Off")
        # Each step narrows the ranges of those after it.
        self._ptp()
        self._picture()
        self._chunks()
        self._link(mtu)
        self._exposure()
        self._gain()
        self._timing()
        with self._optional("TimestampLatch"):
            device.execute("TimestampLatch")
            device.get("TimestampLatchValue", int)
        with self._optional("DeviceTemperature"):
            device.get("DeviceTemperature", float)
        return setup

    @contextmanager
    def _optional(self, feature: str) -> Iterator[None]:
        try:
            yield
        except RefusedError:
            if feature not in self._setup.lacks:
                self._setup.lacks.append(feature)

    def _prefer(self, feature: str, value: float | str) -> None:
        with self._optional(feature):
            self._device.set(feature, value)

    def _nearest(self, feature: str, value: float) -> float:
        low, high = self._device.bounds(feature, type(value))
        nearest: float = min(max(value, low), high)
        return nearest

    def _ptp(self) -> None:
        if self._device.has("GevIEEE1588"):
            self._device.set("GevIEEE1588Mode", "SlaveOnly")
            self._device.set("GevIEEE1588", self._settings.ptp)
        elif self._settings.ptp:
            raise RefusedError("the camera has no PTP (GevIEEE1588); give it `ptp: false`")

    def _picture(self) -> None:
        device, settings = self._device, self._settings
        for feature, value in _PLAIN_SAMPLES.items():
            self._prefer(feature, value)
        try:
            device.set("PixelFormat", "BayerRG10p" if settings.colour else "Mono10p")
        except RefusedError as error:
            raise RefusedError(f"{error}; is the key colour right for this camera?") from None
        self._prefer("AdcBitDepth", "Bit10")
        if settings.colour:
            self._prefer("BalanceWhiteAuto", "Off")
        for side, offset, length in (
            ("Width", "OffsetX", settings.width),
            ("Height", "OffsetY", settings.height),
        ):
            device.set(offset, 0)
            spare = device.bounds(side, int)[1] - length
            device.set(side, length)
            if (taken := device.get(side, int)) != length:
                raise RefusedError(f"the camera makes a {side} of {length} into {taken}")
            step = math.lcm(2, device.increment(offset))  # An odd one would change the colours.
            device.set(offset, spare // 2 // step * step)

    def _chunks(self) -> None:
        self._prefer("ChunkModeActive", True)
        self._setup.chunks = "ChunkModeActive" not in self._setup.lacks
        for chunk in CHUNKS if self._setup.chunks else ():
            self._device.set("ChunkSelector", chunk)
            self._device.set("ChunkEnable", True)

    def _link(self, mtu: int) -> None:
        device, setup = self._device, self._setup
        wanted = self._nearest("GevSCPSPacketSize", min(self._settings.packet_bytes or mtu, mtu))
        device.set("GevSCPSPacketSize", wanted // 4 * 4)
        setup.packet_bytes = device.get("GevSCPSPacketSize", int)
        with self._optional(limit := "DeviceLinkThroughputLimit"):
            device.set(limit, device.bounds(limit, int)[1])
        with self._optional("DeviceLinkSpeed"):
            setup.link_bytes_per_s = device.get("DeviceLinkSpeed", int)

    def _exposure(self) -> None:
        device, settings = self._device, self._settings
        self._prefer("ExposureMode", "Timed")
        self._prefer("ExposureAuto", "Off")
        if settings.exposure_s is not None:
            device.set("ExposureTime", settings.exposure_s * 1e6)
            self._setup.exposure_s = device.get("ExposureTime", float) / 1e6
            return
        longest_us = _LONGEST_EXPOSURE * 1e6 / settings.rate_hz
        with self._optional("ExposureTime"):
            # The exposure of the moment bounds the rate that can be set.
            device.set("ExposureTime", min(longest_us, device.get("ExposureTime", float)))
        self._prefer("ExposureAuto", "Continuous")
        with self._optional(limit := "AutoExposureExposureTimeUpperLimit"):
            device.set(limit, self._nearest(limit, longest_us))

    def _gain(self) -> None:
        gain_db = self._settings.gain_db
        self._prefer("GainAuto", "Continuous" if gain_db is None else "Off")
        if gain_db is not None:
            self._device.set("Gain", gain_db)
            self._setup.gain_db = self._device.get("Gain", float)

    def _timing(self) -> None:
        device, trigger = self._device, self._settings.trigger
        follows = trigger is not None and trigger.role == "follower"
        self._prefer("AcquisitionFrameRateEnable", not follows)
        if not follows:
            rate = "AcquisitionFrameRate"
            device.set(rate, self._nearest(rate, self._settings.rate_hz))
            rate_hz = device.get(rate, float)
            with self._optional(resulting := "AcquisitionResultingFrameRate"):
                rate_hz = device.get(resulting, float)
            if not 0 < rate_hz < math.inf:
                raise RefusedError(f"the camera says that its rate is {rate_hz:g} Hz")
            self._setup.rate_hz = rate_hz
        if trigger is None:
            return
        device.set("LineSelector", f"Line{trigger.line}")
        device.set("LineMode", "Input" if follows else "Output")
        if follows:
            device.set("TriggerSource", f"Line{trigger.line}")
            device.set("TriggerActivation", f"{trigger.edge.title()}Edge")
            device.set("TriggerOverlap", "ReadOut")
            device.set("TriggerMode", "On")
        else:
            device.set("LineSource", "ExposureActive")
