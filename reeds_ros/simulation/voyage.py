"""Writes a simulated voyage as a run, with its calibration and its truth."""

import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.files import nearest_existing
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.simulation import camera
from reeds_ros.simulation.camera import Film, Frame, Viewpoint
from reeds_ros.simulation.labeller import Labeller, truth_bytes
from reeds_ros.simulation.logbook import Logbook, times_around
from reeds_ros.simulation.renderer import Renderer
from reeds_ros.simulation.scene import Scene, build_scene
from reeds_ros.simulation.sensor_names import ALL, SENSORS, check_sensors
from reeds_ros.simulation.truth_names import choose_truths

DEMO_SECONDS = 3
START_NS = 1_748_779_200 * 10**9  # 2025-06-01 12:00:00 UTC
_COLOUR_RATE_HZ = 40
BYTES_PER_PIXEL = 0.68
_MAX_THREADS = 8


def simulate(
    path: str | os.PathLike[str],
    *,
    seconds: float = DEMO_SECONDS,
    seed: int = 0,
    sensors: Sequence[str] = ("camera",),
    truth: Sequence[str] = (ALL,),
    progress: Callable[[float], None] | None = None,
) -> None:
    """Writes a new run at `path`. A longer voyage of the same seed starts with the same frames.

    `truth` names what to write beside the poses and the cameras' boxes; `all` is all that the
    sensors allow. `progress` is given the share done. Raises UsageError for a wrong argument, and
    DataError if the disk is too small.
    """
    write_voyage(Path(path), seconds, seed, sensors, truth, progress=progress)


def write_voyage(
    path: Path,
    seconds: float,
    seed: int,
    sensors: Sequence[str],
    truth: Sequence[str],
    *,
    frame_format: FrameFormat = camera.FORMAT,
    rate_hz: float = camera.RATE_HZ,
    progress: Callable[[float], None] | None = None,
) -> None:
    """As `simulate`, with a choice of cameras. Their rate must be whole."""
    if not 0 < seconds < math.inf:
        raise UsageError(f"a voyage cannot last {seconds} seconds; give a number above zero")
    check_sensors(sensors, SENSORS)
    chosen = [name for name in SENSORS if name in sensors or ALL in sensors]
    kinds = choose_truths(truth, chosen)
    viewpoints = list(bow_viewpoints(chosen, frame_format, rate_hz))
    roles = {"camera": viewpoints[0].topic} if viewpoints else {}
    if "stereo" in chosen:
        roles |= {"left": viewpoints[0].topic, "right": viewpoints[1].topic}
    transforms = [
        Transform("base_link", v.intrinsics.frame_id, v.base_from_optical) for v in viewpoints
    ]
    pixels = frame_format.width * frame_format.height
    bytes_per_s = sum(BYTES_PER_PIXEL * pixels * each.rate_hz for each in viewpoints)
    outfit = None
    if others := [name for name in chosen if SENSORS[name] != "oryx"]:
        from reeds_ros.simulation.outfit import Outfit  # the drivers are slow to import

        outfit = Outfit(others)
        roles |= outfit.rig.roles
        transforms += outfit.rig.calibration().transforms
        bytes_per_s += sum(device.bytes_per_s for device in outfit.rig.devices.values())
    check_space(path, seconds, seconds * bytes_per_s + truth_bytes(kinds, pixels, seconds))

    scene = build_scene(seed)
    calibration = Calibration({each.topic: each.intrinsics for each in viewpoints}, transforms)
    with create_run(
        path, roles=roles, calibration=calibration, rig_name="simulated", simulated=True
    ) as writer:
        logbook, end_ns = Logbook(scene, START_NS), math.ceil(round(seconds * 1e9, 3))
        labeller = Labeller(scene, START_NS, seconds, kinds, viewpoints, chosen)
        jobs = [_film(writer, logbook, scene, viewpoints, seconds)] if viewpoints else []
        if outfit:
            sent_by = partial(outfit.sent, scene, START_NS, end_ns, labeller.witnesses)
            jobs.append(outfit.record(writer, calibration, seed, START_NS, end_ns, sent_by))
        finish(jobs, progress)
        basic = logbook.truth(times_around(0, end_ns) if outfit else ())
        with labeller.completed(basic, writer, roles, calibration) as whole:
            writer.add_truth(whole)


def finish(
    jobs: Sequence[Generator[float, None, None]], progress: Callable[[float], None] | None
) -> None:
    """Each job yields its share done."""
    for done, job in enumerate(jobs):
        with closing(job):
            for share in job:
                if progress:
                    progress((done + share) / len(jobs))


def bow_viewpoints(
    sensors: Collection[str], mono: FrameFormat, rate_hz: float
) -> Iterator[Viewpoint]:
    """The stereo partner is to starboard of the camera, and the colour camera between the two."""
    mount = camera.base_from_camera()
    beside = [mount.copy(), mount.copy()]
    beside[0][1, 3] -= camera.BASELINE_M
    beside[1][1, 3] -= camera.BASELINE_M / 2
    if "camera" in sensors or "stereo" in sensors:
        yield Viewpoint("camera", camera.lens("camera", mono), mount, mono, rate_hz)
    if "stereo" in sensors:
        lens = camera.lens("stereo", mono, baseline_m=camera.BASELINE_M)
        yield Viewpoint("stereo", lens, beside[0], mono, rate_hz)
    if "colour" in sensors:
        bayer = FrameFormat(mono.width, mono.height, 10, "rggb")
        yield Viewpoint("colour", camera.lens("colour", bayer), beside[1], bayer, _COLOUR_RATE_HZ)


def check_space(path: Path, seconds: float, needed: float) -> None:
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
    for done, viewpoint in enumerate(viewpoints):
        stream = writer.camera(viewpoint.topic, viewpoint.frame_format)
        count = viewpoint.frames_in(seconds)
        film = Film(scene, viewpoint, Renderer(scene, viewpoint.intrinsics))
        with closing(drawn(film.take, range(count))) as frames:
            for number, frame in enumerate(frames, 1):
                logbook.store(stream, viewpoint, frame)
                yield (done + number / count) / len(viewpoints)


def drawn(take: Callable[[int], Frame], indices: Iterable[int]) -> Generator[Frame, None, None]:
    """In order, drawn on several cores."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    with camera.opencv_unthreaded(), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Frame]] = deque()
        for index in indices:
            pending.append(pool.submit(take, index))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
