"""Where each device of a rig file is played. Every address must be on loopback."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from reeds_ros.drivers.links import host_and_port
from reeds_ros.drivers.rig import Rig
from reeds_ros.simulation.camera import Viewpoint
from reeds_ros.simulation.devices import radar_number, refusal
from reeds_ros.simulation.instruments import lidar, radar
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.ports import MulticastPort, Port, TcpPort, UdpPort
from reeds_ros.simulation.live.rtsp_camera import RtspCamera
from reeds_ros.simulation.live.terminals import SerialPort, SlcanPort

_HERE = "127.0.0.1"

Opened = TypeVar("Opened")


def port(rig: Rig, name: str) -> AbstractContextManager[Port]:
    """Checks the addresses now, and opens them when it is entered. Both raise DataError."""
    settings: Any = rig.devices[name]
    made: Port
    if settings.driver == "velodyne":
        key, source = "address", _loopback(rig, name, "address", settings.address or _HERE)
        host = _listener(rig, name, "listen", settings.listen)
        ports = {"": settings.port, lidar.POSITION: settings.position_port}
        made = UdpPort(source, {channel: (host, n) for channel, n in ports.items() if n})
    elif settings.driver == "halo":
        key, source = "interface", _loopback(rig, name, "interface", settings.interface)
        groups = radar.groups(radar_number(rig, name))
        made = MulticastPort(source, groups, (radar.BEACON, radar.COMMANDS))
    elif settings.driver == "nmea2000":
        if settings.interface != "slcan" or "://" in settings.channel:
            cause = "a simulated bus needs interface: slcan, and a path as its channel"
            raise refusal(rig, name, "interface", cause)
        key, made = "channel", SlcanPort(Path(settings.channel.partition("@")[0]))
    elif settings.serial:
        key, made = "serial", SerialPort(settings.serial)
    elif settings.tcp:
        host, number = host_and_port(settings.tcp)
        key, made = "tcp", TcpPort((_loopback(rig, name, "tcp", host), number))
    else:
        host, number = host_and_port(settings.udp)
        key, made = "udp", UdpPort(_HERE, {"": (_listener(rig, name, "udp", host), number)})
    return _opened(rig, name, key, made)


def camera(rig: Rig, viewpoint: Viewpoint) -> AbstractContextManager[GigeCamera | RtspCamera]:
    """As `port`. Entering it starts a thread."""
    name, frame_format = viewpoint.name, viewpoint.frame_format
    settings: Any = rig.devices[name]
    if settings.driver == "oryx":
        address = _loopback(rig, name, "address", settings.address)
        return _opened(rig, name, "address", GigeCamera(address, frame_format, serial=name[:15]))
    _loopback(rig, name, "url", urlsplit(settings.url).hostname)
    password = unquote(urlsplit(settings.url_with_login().get_secret_value()).password or "")
    size = frame_format.width, frame_format.height
    made = RtspCamera(settings.url, size, viewpoint.rate_hz, user=settings.user, password=password)
    return _opened(rig, name, "url", made)


@contextmanager
def _opened(
    rig: Rig, name: str, key: str, closed: AbstractContextManager[Opened]
) -> Iterator[Opened]:
    with ExitStack() as stack:
        try:
            opened = stack.enter_context(closed)
        except OSError as error:
            raise refusal(rig, name, key, f"cannot be played: {error.strerror}") from error
        yield opened


def _listener(rig: Rig, name: str, key: str, host: object) -> str:
    """A host that listens on all its addresses listens on loopback too."""
    return _loopback(rig, name, key, _HERE if str(host) == "0.0.0.0" else host)


def _loopback(rig: Rig, name: str, key: str, host: object) -> str:
    try:
        address = IPv4Address(_HERE if host == "localhost" else str(host))
        if address.is_loopback:
            return str(address)
    except ValueError:
        pass
    cause = f"{host} is not on loopback, which a simulated device never leaves; use 127.x.x.x"
    raise refusal(rig, name, key, cause)
