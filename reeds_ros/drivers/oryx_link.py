"""One connection to an Oryx: set up, streaming, and watched from a thread of its own."""

import fcntl
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from reeds_ros.drivers.driver import LinkError
from reeds_ros.drivers.oryx_aravis import Device
from reeds_ros.drivers.oryx_clock import Reading
from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.drivers.oryx_setup import set_up
from reeds_ros.sensors.packed10 import packed_bytes

POOL_S = 0.7
MIN_BUFFERS = 16
_READING_INTERVAL_S = 0.1
_CONTROL_PORT = 3956
_IP_MTU, _SIOCGIFADDR = 14, 0x8915


@dataclass(frozen=True)
class Route:
    host_address: str
    interface: str
    mtu: int


def route_to(address: str) -> Route:
    """Asks the kernel, and sends nothing. Raises OSError, for a broadcast address too."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, _CONTROL_PORT))
        host_address, interface = probe.getsockname()[0], "INTERFACE"
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # It has no address.
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                if socket.inet_ntoa(reply[20:24]) == host_address:
                    interface = name
        return Route(host_address, interface, probe.getsockopt(socket.IPPROTO_IP, _IP_MTU))


class CameraLink:
    """A question to a camera that is gone takes seconds, so the thread asks them all.

    It adds to `readings` ten times a second, and sets `failure` if the camera stops answering.
    """

    def __init__(self, settings: OryxSettings, patience_s: float) -> None:
        self.readings = deque[Reading](maxlen=64)
        self.temperature_c: float | None = None
        self.failure: str | None = None
        self._ptp = settings.ptp
        self._closing = threading.Event()
        route = route_to(settings.address)
        self._device = Device(route.host_address, settings.address)
        try:
            self.setup = set_up(self._device, settings, route.mtu)
            self._read()
            self._start(settings, patience_s)
        except BaseException:
            self._device.close()
            raise
        self._thread = threading.Thread(target=self._watch, name="oryx_watch", daemon=True)
        self._thread.start()

    def close(self, timeout_s: float) -> bool:
        """False if that is still under way."""
        self._closing.set()
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _start(self, settings: OryxSettings, patience_s: float) -> None:
        needed = packed_bytes(settings.frame_format)
        payload_bytes = self._device.get("PayloadSize", int)
        if not needed <= payload_bytes <= needed + (1 << 20):
            raise LinkError(f"the camera's frames have {payload_bytes} bytes, and not {needed}")
        buffers = max(MIN_BUFFERS, round(POOL_S * self.setup.rate_hz))
        self.stream = self._device.open_stream(buffers, payload_bytes, patience_s)
        try:
            self._device.set("TLParamsLocked", 1)
            self._device.execute("AcquisitionStart")
        except BaseException:
            self.stream.close()
            raise

    def _watch(self) -> None:
        try:
            while not self._closing.wait(_READING_INTERVAL_S):
                self._read()
            self._device.execute("AcquisitionStop")
        except LinkError as error:
            self.failure = str(error)
            self._closing.wait()
        finally:
            self.stream.close()
            self._device.close()

    def _read(self) -> None:
        device, lacks = self._device, self.setup.lacks
        device.check_control()
        host_ns, ahead_ns = time.time_ns(), None
        state = device.get("GevIEEE1588Status", str) if self._ptp else "PTP off"
        if "TimestampLatch" not in lacks:
            before_ns = time.time_ns()
            device.execute("TimestampLatch")
            after_ns = time.time_ns()
            camera_ns = device.get("TimestampLatchValue", int)
            ahead_ns = camera_ns - max(before_ns, after_ns), camera_ns - min(before_ns, after_ns)
        self.readings.append(Reading(host_ns, state or "Unknown", ahead_ns))
        if "DeviceTemperature" not in lacks:
            self.temperature_c = device.get("DeviceTemperature", float)
