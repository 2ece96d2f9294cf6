"""What `reeds doctor` asks of a camera, its link and this host."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from reeds_ros.codec.nvenc import NvencEncoder
from reeds_ros.drivers.driver import Check
from reeds_ros.drivers.oryx_aravis import SOCKET_BUFFER_BYTES
from reeds_ros.drivers.oryx_clock import LOCKED_STATE
from reeds_ros.drivers.oryx_link import route_to
from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.drivers.oryx_setup import Setup
from reeds_ros.drivers.sink import Clock
from reeds_ros.errors import CodecError
from reeds_ros.sensors.packed10 import pack, packed_bytes

_JUMBO_BYTES = 9000
_USABLE_SHARE_OF_LINK = 0.95
_RATE_TOLERANCE = 0.01
_NVENC_MARGIN = 1.2


def host_checks(settings: OryxSettings) -> Iterator[Check]:
    """These need no answer from the camera."""
    yield _socket_buffer(settings)
    try:
        route = route_to(settings.address)
    except OSError as error:
        fix = "give this host an address on the camera's network, and bring that interface up"
        yield Check("route", f"none to {settings.address}: {error.strerror}", fix)
        return
    needed = settings.packet_bytes or _JUMBO_BYTES
    yield Check(
        "MTU",
        f"{route.mtu} on {route.interface}, for packets of {needed} bytes",
        f"ip link set {route.interface} mtu {needed}" if route.mtu < needed else None,
    )
    with suppress(OSError):  # A virtual interface has no speed.
        if (megabits := int(Path("/sys/class/net", route.interface, "speed").read_text())) > 0:
            yield _link(f"link of {route.interface}", megabits * 125_000, settings)


def camera_checks(settings: OryxSettings, setup: Setup, clock: Clock | None) -> Iterator[Check]:
    if setup.link_bytes_per_s:
        yield _link("link of the camera", setup.link_bytes_per_s, settings)
    off_rate = abs(setup.rate_hz / settings.rate_hz - 1) > _RATE_TOLERANCE
    yield Check(
        "rate",
        f"the camera gives {setup.rate_hz:.2f} Hz, for a rate_hz of {settings.rate_hz:g}",
        "shorten exposure_s, check the link, or change rate_hz" if off_rate else None,
    )
    if setup.lacks:
        yield Check("features", f"goes without {', '.join(setup.lacks)}")
    if settings.ptp and clock:
        yield Check("PTP", clock.state, None if clock.locked else _ptp_fix(clock.state))


def nvenc_check(settings: OryxSettings, encoder: NvencEncoder) -> Check:
    """On noise about as strong as a sensor's, which is what takes a lossless encoder's time."""
    noisy = np.random.default_rng(0).integers(500, 516, settings.frame_format.shape, np.uint16)
    fix = "remove nvenc_gpu, to code on the CPU"
    try:
        rate_hz = encoder.packed10_rate_hz(pack(noisy))
    except CodecError as error:
        return Check("NVENC", str(error), fix)
    finding = f"bit-exact, and {rate_hz:.0f} frames a second for a rate_hz of {settings.rate_hz:g}"
    is_slow = rate_hz < _NVENC_MARGIN * settings.rate_hz
    return Check("NVENC", finding, f"lower rate_hz, or {fix}" if is_slow else None)


def _ptp_fix(state: str) -> str:
    if state.startswith(LOCKED_STATE):
        return "make the camera and this host follow one PTP master, and run phc2sys on this host"
    return "run ptp4l as a master on the camera's interface, and give the camera a minute to lock"


def _link(name: str, bytes_per_s: int, settings: OryxSettings) -> Check:
    needed = settings.wire_bytes_per_s
    fix = "use a 10 Gbit/s port and a Cat 6a cable, or lower rate_hz"
    return Check(
        name,
        f"{bytes_per_s * 8e-9:g} Gbit/s, for {needed * 8e-9:.2f} Gbit/s of frames",
        fix if needed > _USABLE_SHARE_OF_LINK * bytes_per_s else None,
    )


def _socket_buffer(settings: OryxSettings) -> Check:
    with suppress(OSError), socket.socket(socket.AF_PACKET, socket.SOCK_RAW):
        return Check("socket buffer", "a packet socket, by CAP_NET_RAW")
    needed = min(SOCKET_BUFFER_BYTES, 2 * packed_bytes(settings.frame_format))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)
        granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it.
    fix = f"sysctl -w net.core.rmem_max={SOCKET_BUFFER_BYTES}, or give the recorder CAP_NET_RAW"
    return Check(
        "socket buffer",
        f"{granted} bytes, where two frames need {needed}",
        fix if granted < needed else None,
    )
