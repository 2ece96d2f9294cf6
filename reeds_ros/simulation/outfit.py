"""Records a voyage's devices through their real drivers, from the bytes that they would send."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, takewhile
from pathlib import Path

import yaml

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.rig_file import parse_rig
from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import RunWriter
from reeds_ros.simulation import devices
from reeds_ros.simulation.camera import Film, Viewpoint
from reeds_ros.simulation.instruments.instrument import Sent
from reeds_ros.simulation.live.rtsp_camera import VideoEncoder
from reeds_ros.simulation.scanner import Witness
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.sensor_names import SENSORS
from reeds_ros.simulation.sketcher import Sketchbook, Sketcher

# The links are never opened, but a device must have one.
_DEVICES: dict[str, dict[str, object]] = {
    "video": {
        "mount": {"xyz_m": [-3, 0, 3], "rpy_deg": [0, 5, 180]},
        "url": "rtsp://127.0.0.1/axis-media/media.amp?resolution=1280x720&fps=10",
    },
    "lidar": {"mount": {"xyz_m": [0.5, 0, 3.8]}},
    "aft_lidar": {
        "driver": "velodyne",
        "mount": {"xyz_m": [-3, 0, 3.2], "rpy_deg": [0, 0, 180]},
        "port": 2369,
        "position_port": 8309,
    },
    "radar": {"mount": {"xyz_m": [0, 0, 5.2]}, "interface": "127.0.0.1"},
    "gnss": {"mount": {"xyz_m": [-2, 1, 3.5]}, "tcp": "127.0.0.1:6001"},
    "imu": {"mount": {"xyz_m": [0.8, 0, 1]}, "serial": "imu"},
    "ais": {"serial": "ais"},
    "weather": {"mount": {"xyz_m": [-0.5, -0.6, 6]}, "serial": "weather"},
    "engine": {"channel": "can0"},
}
_ROLES = {"lidar": "/lidar/packets", "radar": "/radar/spokes", "imu": "/imu/data_raw"}
_CLOCK = Clock(ClockSource.SIMULATED, locked=True)
_EARLY_NS = 10_000_000  # A stamp that a driver fits may fall just before the voyage.
_PROGRESS_NS = 100_000_000


class _SimulatedSink(BagSink):
    def clock(self, since_ns: int, clock: Clock) -> None:
        """Whatever source a device names for its stamps, here it is the simulator."""
        super().clock(since_ns, _CLOCK)


class Outfit:
    """The sensors other than the Oryx cameras. Each device has its sensor's name."""

    def __init__(self, sensors: Sequence[str]) -> None:
        content = {
            "name": "simulated",
            "simulated": True,
            "hosts": {"boat": None},
            "roles": {role: topic for role, topic in _ROLES.items() if role in sensors},
            "devices": {name: {"driver": SENSORS.get(name), **_DEVICES[name]} for name in sensors},
        }
        self.rig = parse_rig(yaml.safe_dump(content), Path("simulated"))

    def record(
        self,
        writer: RunWriter,
        calibration: Calibration,
        seed: int,
        start_ns: int,
        end_ns: int,
        sent_by: Callable[[str], Iterator[Sent]],
    ) -> Generator[float, None, None]:
        """Yields the share done."""
        key = seed.to_bytes(32)  # The identities are made up, so it need not be secret.
        context = Context(lambda: _CLOCK, key, simulated=True)
        for done, (name, settings) in enumerate(self.rig.devices.items()):
            sink = _SimulatedSink(name, partial(writer.topic_bag, name), calibration)
            driver = driver_class(settings.driver)(name, settings, sink, context)
            sink.declare(driver.outputs)
            sink.clock(start_ns - _EARLY_NS, _CLOCK)
            shown_ns = 0
            for sent in sent_by(name):
                driver.feed(sent.data, start_ns + sent.time_ns)
                if sent.time_ns >= shown_ns + _PROGRESS_NS:
                    shown_ns = sent.time_ns
                    yield (done + shown_ns / end_ns) / len(self.rig.devices)
            driver.disconnect()

    def sent(
        self, scene: Scene, start_ns: int, end_ns: int, witnesses: Mapping[str, Witness], name: str
    ) -> Iterator[Sent]:
        if name == "video":
            return _video(scene, devices.viewpoint(self.rig, name), end_ns)
        witness = witnesses.get(name)
        device = devices.instrument(self.rig, name, scene, start_ns, live=False, witness=witness)
        return device.until(end_ns)


def _video(scene: Scene, view: Viewpoint, end_ns: int) -> Iterator[Sent]:
    film = Film(scene, view, Sketcher(Sketchbook(scene), view.intrinsics))
    encoder = VideoEncoder((view.frame_format.width, view.frame_format.height), view.rate_hz)
    for index in takewhile(lambda each: view.time_ns(each) < end_ns, count()):
        frame = film.take(index)
        before = b"" if index else encoder.parameter_sets
        yield Sent(frame.time_ns, before + encoder.encode(frame.eight_bit()))
