"""Writes a simulated voyage as a run, with its calibration and its truth."""

import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import Calibration, Transform, create_run
from reeds_ros.log.files import nearest_existing
from reeds_ros.log.run_writer import RunWriter
from reeds_ros.simulation import camera
from reeds_ros.simulation.camera import Film, Frame, Viewpoint
from reeds_ros.simulation.logbook import Logbook, times_around
from reeds_ros.simulation.renderer import Artwork, Renderer
from reeds_ros.simulation.scene import Scene, build_scene
from reeds_ros.simulation.sensor_names import ALL, SENSORS, check_sensors

DEMO_SECONDS = 3
START_NS = 1_748_779_200 * 10**9  # 2025-06-01 12:00:00 UTC
BASELINE_M = 0.5
_COLOUR_RATE_HZ = 40
_FRAME_BYTES = 4_800_000
_MAX_THREADS = 8


def simulate(
    path: str | os.PathLike[str],
    *,
    seconds: float = DEMO_SECONDS,
    seed: int = 0,
    sensors: Sequence[str] = ("camera",),
    progress: Callable[[float], None] | None = None,
) -> None:
    """Writes a new run at `path`. A longer voyage of the same seed starts with the same frames.

    `progress` is given the share done. Raises UsageError for a wrong argument, and DataError if the
    disk is too small.
    """
    if not 0 < seconds < math.inf:
        raise UsageError(f"a voyage cannot last {seconds} seconds; give a number above zero")
    check_sensors(sensors, SENSORS)
    chosen = [name for name in SENSORS if name in sensors or ALL in sensors]
    viewpoints = list(_viewpoints(chosen))
    roles = {"camera": viewpoints[0].topic} if viewpoints else {}
    if "stereo" in chosen:
        roles |= {"left": viewpoints[0].topic, "right": viewpoints[1].topic}
    transforms = [
        Transform("base_link", v.intrinsics.frame_id, v.base_from_optical) for v in viewpoints
    ]
    bytes_per_s = sum(_FRAME_BYTES * each.rate_hz for each in viewpoints)
    outfit = None
    if others := [name for name in chosen if SENSORS[name] != "oryx"]:
        from reeds_ros.simulation.outfit import Outfit  # the drivers are slow to import

        outfit = Outfit(others)
        roles |= outfit.rig.roles
        transforms += outfit.rig.calibration().transforms
        bytes_per_s += sum(device.bytes_per_s for device in outfit.rig.devices.values())
    _check_space(Path(path), seconds, bytes_per_s)

    scene = build_scene(seed)
    calibration = Calibration({each.topic: each.intrinsics for each in viewpoints}, transforms)
    with create_run(
        path, roles=roles, calibration=calibration, rig_name="simulated", simulated=True
    ) as writer:
        logbook, end_ns = Logbook(scene, START_NS), math.ceil(round(seconds * 1e9, 3))
        jobs = [_film(writer, logbook, scene, viewpoints, seconds)] if viewpoints else []
        if outfit:
            jobs.append(outfit.record(writer, calibration, scene, START_NS, end_ns))
        for done, job in enumerate(jobs):
            with closing(job):
                for share in job:
                    if progress:
                        progress((done + share) / len(jobs))
        writer.add_truth(logbook.truth(times_around(0, end_ns) if outfit else ()))


def _viewpoints(sensors: Collection[str]) -> Iterator[Viewpoint]:
    """The stereo partner is to starboard of the camera, and the colour camera between the two."""
    mount = camera.base_from_camera()
    beside = [mount.copy(), mount.copy()]
    beside[0][1, 3] -= BASELINE_M
    beside[1][1, 3] -= BASELINE_M / 2
    if "camera" in sensors or "stereo" in sensors:
        yield Viewpoint("camera", camera.INTRINSICS, mount)
    if "stereo" in sensors:
        yield Viewpoint(
            "stereo", camera.lens("stereo", camera.FORMAT, baseline_m=BASELINE_M), beside[0]
        )
    if "colour" in sensors:
        bayer = FrameFormat(camera.FORMAT.width, camera.FORMAT.height, 10, "rggb")
        yield Viewpoint("colour", camera.lens("colour", bayer), beside[1], bayer, _COLOUR_RATE_HZ)


def _check_space(path: Path, seconds: float, bytes_per_s: float) -> None:
    needed = seconds * bytes_per_s
    folder = nearest_existing(path)
    if needed > (free := shutil.disk_usage(folder).free):
        raise DataError(
            path,
            f"{seconds:g} seconds take about {needed / 1e9:.4g} GB, but the disk has "
            f"{free / 1e9:.4g} GB free; simulate fewer seconds or write to another disk",
        )


def _film(
    writer: RunWriter, logbook: Logbook, scene: Scene, viewpoints: list[Viewpoint], seconds: float
) -> Generator[float, None, None]:
    """Yields the share done."""
    artwork = Artwork(scene)
    for done, viewpoint in enumerate(viewpoints):
        stream = writer.camera(viewpoint.topic, viewpoint.frame_format)
        count = max(math.ceil(round(seconds * viewpoint.rate_hz, 6)), 1)
        film = Film(scene, viewpoint, Renderer(scene, viewpoint.intrinsics, artwork))
        with closing(_frames(film, count)) as frames:
            for number, frame in enumerate(frames, 1):
                logbook.store(stream, viewpoint, frame)
                yield (done + number / count) / len(viewpoints)


def _frames(film: Film, count: int) -> Generator[Frame, None, None]:
    """In order, drawn on several cores."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    with camera.opencv_unthreaded(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Frame]] = deque()
        for index in range(count):
            pending.append(pool.submit(film.take, index))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
