"""Writes a calibration run, whose sensors are not where its calibration says, nor on time.

The run holds no truth, so a calibrator has only what the sensors recorded.
"""

import math
import os
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.rig import Rig
from reeds_ros.drivers.settings import BASE_FRAME, Mount
from reeds_ros.geometry.rectification import rectified_pair
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.simulation import camera, devices, trial_cameras
from reeds_ros.simulation.camera import Film, Viewpoint
from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.instruments.lidar import PACKET_NS, POSITION
from reeds_ros.simulation.motion import Eights
from reeds_ros.simulation.outfit import Outfit
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.sensor_names import ALL, check_sensors
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.trial_cameras import AROUND, BOW, DENSE_S, LensRenderer
from reeds_ros.simulation.trial_scene import build_trial_scene
from reeds_ros.simulation.voyage import BYTES_PER_PIXEL, START_NS, check_space, drawn, finish

TRIAL_SECONDS = 180
LIDAR_DENSE_S = 20  # Half an eight: over less, an odometry's own errors hide those of the mount.
MOST_DEG, MOST_M, MOST_LATE_S = 5.0, 0.3, 0.02

_SWEEPING = {"lidar": "packets", "aft_lidar": "packets", "radar": "spokes"}
_DEVICES = (*_SWEEPING, "gnss", "imu")
TRIAL_SENSORS = (*BOW, *AROUND, *_DEVICES)
_TURN_NS, _TURNS_A_SWEEP = 10**8, 5
_OWN_SHARE = 0.1  # of the error of a camera on the bow's bar


@dataclass(frozen=True, eq=False)
class _Fault:
    """A turn and a shift in the boat's axes, and how long after its stamps a sensor measures."""

    turn_deg: Points
    shift_m: Points
    late_s: float = 0.0

    @classmethod
    def of(cls, seed: int, name: str) -> Self:
        """The cameras at the bow share a bar and a trigger. The IMU's clock is the receiver's."""

        def draw(key: str) -> tuple[Points, float]:
            rng = np.random.default_rng([seed, 9, zlib.crc32(key.encode())])
            sizes = rng.uniform(0.5, 1, (2, 1)) * [[MOST_DEG], [MOST_M]]
            return sizes * Rotation.random(2, rng).apply([1, 0, 0]), rng.uniform(-1, 1)

        errors, late = draw(name)
        if name in BOW:
            shared, late = draw("bar")
            errors = shared + _OWN_SHARE * (errors - shared)
        return cls(errors[0], errors[1], late * MOST_LATE_S * (name not in ("gnss", "imu")))

    def mount(self, as_drawn: Points) -> Points:
        pose = as_drawn.copy()
        pose[:3, :3] = Rotation.from_rotvec(self.turn_deg, degrees=True).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += self.shift_m
        return pose

    def scene(self, scene: Scene) -> Scene:
        assert isinstance(scene.boat, Eights)
        return replace(scene, boat=replace(scene.boat, ahead_s=self.late_s))


def simulate_trial(
    path: str | os.PathLike[str],
    *,
    seconds: float = TRIAL_SECONDS,
    seed: int = 0,
    sensors: Sequence[str] = (ALL,),
    misplaced: Collection[str] = frozenset(TRIAL_SENSORS) - {"gnss"},
    swell: float = 1.0,
    with_board: bool = True,
    dense_s: float = LIDAR_DENSE_S,
    frame_format: FrameFormat = camera.FORMAT,
    progress: Callable[[float], None] | None = None,
) -> Calibration:
    """Gives the true calibration. `trial_scene.survey(seed)` tells where the board is.

    The lidar keeps every turn for the first `dense_s`. So does the pair, up to its own DENSE_S.
    """
    check_sensors(sensors, TRIAL_SENSORS)
    sensors = [*sensors, "camera"] if "stereo" in sensors else sensors
    chosen = [name for name in TRIAL_SENSORS if name in sensors or ALL in sensors]
    sound = _Fault(np.zeros(3), np.zeros(3))
    scene = build_trial_scene(seed, swell, with_board=with_board)
    faults = {name: _Fault.of(seed, name) if name in misplaced else sound for name in chosen}
    views = list(trial_cameras.viewpoints(chosen, frame_format, seed))
    outfit = Outfit([name for name in _DEVICES if name in {*chosen, "gnss", "imu"}])
    faults = dict.fromkeys(outfit.rig.devices, sound) | faults
    frames = len(views) * (seconds + DENSE_S * trial_cameras.RATE_HZ)
    needed = frames * BYTES_PER_PIXEL * frame_format.width * frame_format.height
    needed += seconds * sum(each.bytes_per_s for each in outfit.rig.devices.values())
    check_space(Path(path), seconds, needed)

    true_rig, end_ns = _misplaced(outfit.rig, faults), math.ceil(round(seconds * 1e9, 3))
    true_views = [
        replace(view, base_from_optical=faults[view.name].mount(view.base_from_optical))
        for view in views
    ]

    def sent_by(name: str) -> Iterator[Sent]:
        own = faults[name].scene(scene)
        device = devices.instrument(true_rig, name, own, START_NS, live=False, troubled=True)
        if "lidar" in name:
            return _some_turns(device, end_ns, round(dense_s * 1e9) * (name == "lidar"))
        return device.until(end_ns)

    def film(writer: RunWriter) -> Generator[float, None, None]:
        for done, (view, true) in enumerate(zip(views, true_views, strict=True)):
            own = faults[view.name].scene(scene)
            take = Film(own, true, LensRenderer(own, true, with_board=with_board)).take
            stream = writer.camera(view.topic, view.frame_format)
            kept = trial_cameras.kept_frames(scene, view, seconds, min(dense_s, DENSE_S))
            with closing(drawn(take, kept)) as taken:
                for frame in taken:
                    stream.write(
                        START_NS + frame.time_ns, frame.samples, exposure_s=view.exposure_s
                    )
                    yield (done + frame.time_ns / end_ns) / len(views)

    calibration, roles = _calibration(views, outfit.rig), _roles(views) | dict(outfit.rig.roles)
    with create_run(
        path, roles=roles, calibration=calibration, rig_name="simulated", simulated=True
    ) as writer:
        recording = outfit.record(writer, calibration, seed, START_NS, end_ns, sent_by)
        finish([film(writer), recording] if views else [recording], progress)
    topics = {
        name: f"/{name}/{_SWEEPING.get(name, 'image')}" for name in {*chosen} - {"gnss", "imu"}
    }
    offsets_ns = {topic: round(faults[name].late_s * 1e9) for name, topic in topics.items()}
    return replace(_calibration(_rectified(true_views), true_rig), time_offsets_ns=offsets_ns)


def _rectified(views: list[Viewpoint]) -> list[Viewpoint]:
    """R and P of the pair as drawn do not fit its true mounts."""
    if "right" not in _roles(views):
        return views
    left, right, *others = views
    right_from_left = np.linalg.inv(right.base_from_optical) @ left.base_from_optical
    pair = rectified_pair(left.intrinsics, right.intrinsics, right_from_left)
    return [replace(left, intrinsics=pair[0]), replace(right, intrinsics=pair[1]), *others]


def _misplaced(rig: Rig, faults: Mapping[str, _Fault]) -> Rig:
    moved = {}
    for name, device in rig.devices.items():
        pose = faults[name].mount((device.mount or Mount()).base_from_device())
        rpy_deg = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz", degrees=True)
        mount = Mount(xyz_m=pose[:3, 3].tolist(), rpy_deg=rpy_deg.tolist())
        moved[name] = device.model_copy(update={"mount": mount})
    return replace(rig, devices=moved)


def _calibration(views: Sequence[Viewpoint], rig: Rig) -> Calibration:
    mounts = [Transform(BASE_FRAME, v.intrinsics.frame_id, v.base_from_optical) for v in views]
    cameras = {view.topic: view.intrinsics for view in views}
    return Calibration(cameras, [*mounts, *rig.calibration().transforms])


def _roles(views: Sequence[Viewpoint]) -> dict[str, str]:
    roles = {"camera": views[0].topic} if views else {}
    if tuple(view.name for view in views[:2]) == BOW[:2]:
        roles |= {"left": views[0].topic, "right": views[1].topic}
    return roles


def _some_turns(lidar: Instrument, end_ns: int, dense_ns: int) -> Iterator[Sent]:
    """The rest are lost on the way, to keep the run small. Its driver counts them."""

    def is_kept(time_ns: int) -> bool:
        return time_ns < dense_ns or time_ns // _TURN_NS % _TURNS_A_SWEEP == 0

    for start_ns in range(0, end_ns, lidar.tick_ns):
        if is_kept(start_ns) or is_kept(start_ns + lidar.tick_ns):
            for sent in lidar.tick(start_ns // lidar.tick_ns):
                is_due = sent.channel == POSITION or is_kept(sent.time_ns - PACKET_NS)
                if is_due and sent.time_ns < end_ns:
                    yield sent
