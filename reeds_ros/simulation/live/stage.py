"""Plays a simulated rig's devices in real time, for a recorder to find.

Cameras have a thread each. Every other device has a process, so that drawing a frame never holds
up its bytes.
"""

import math
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path

from reeds_ros.drivers.rig import Rig
from reeds_ros.errors import DataError, ReedsError
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.simulation import devices
from reeds_ros.simulation.camera import Film, opencv_unthreaded
from reeds_ros.simulation.instruments.instrument import Instrument
from reeds_ros.simulation.live import wiring
from reeds_ros.simulation.live.players import FilmPlayer, InstrumentPlayer, Showtime, Tally
from reeds_ros.simulation.live.ports import Port
from reeds_ros.simulation.logbook import Logbook, times_around
from reeds_ros.simulation.scene import build_scene
from reeds_ros.simulation.sensor_names import ALL, SENSORS, check_sensors
from reeds_ros.simulation.sketcher import Sketchbook, Sketcher

_CAMERAS = ("oryx", "rtsp")
_PATIENCE_S = 30.0
_WATCH_S = 0.1


def choose_devices(rig: Rig, sensors: Sequence[str]) -> list[str]:
    """`sensors` are kinds of sensor, or names of the rig's devices."""
    if not rig.simulated:
        cause = (
            "only a rig with simulated: true is played, so that its runs are marked as simulated"
        )
        raise DataError(rig.path, cause)
    words = {n: _words(rig, n) for n, d in rig.devices.items() if d.driver in SENSORS.values()}
    if not words:
        raise DataError(rig.path, "has no device of a kind that is simulated")
    check_sensors(sensors, sorted(set().union(*words.values())))
    return [name for name, own in words.items() if not own.isdisjoint(sensors)]


def _words(rig: Rig, name: str) -> set[str]:
    device = rig.devices[name]
    kinds = {kind for kind, driver in SENSORS.items() if driver == device.driver}
    if f"/{name}/image" not in (rig.roles.get("left"), rig.roles.get("right")):
        kinds.discard("stereo")
    if not getattr(device, "colour", False):
        kinds.discard("colour")
    return {name, ALL, *kinds}


def play(
    rig: Rig,
    names: Sequence[str],
    ready: Callable[[], None],
    *,
    seconds: float = math.inf,
    seed: int = 0,
    run: Path | None = None,
) -> dict[str, Tally]:
    """Calls `ready` once all devices answer, then plays for `seconds` or until KeyboardInterrupt.

    A new `run` gets the frames that were sent, and the truth.
    """
    viewpoints = [devices.viewpoint(rig, n) for n in names if rig.devices[n].driver in _CAMERAS]
    cameras = {each.name: wiring.camera(rig, each) for each in viewpoints}
    cables = {name: wiring.port(rig, name) for name in names if name not in cameras}
    scene, start_ns = build_scene(seed), time.time_ns() // 10**9 * 10**9
    logbook = Logbook(scene, start_ns)
    with _new_run(rig, run, names) as writer:
        with ExitStack() as stack:
            stack.enter_context(opencv_unthreaded())
            ports = {name: stack.enter_context(cable) for name, cable in cables.items()}
            pipes = {}
            for name, port in ports.items():  # Forked before the cameras start their threads.
                instrument = devices.instrument(rig, name, scene, start_ns, live=True)
                pipes[name] = stack.enter_context(_process(instrument, port))
            sketchbook, films = cache(partial(Sketchbook, scene)), {}
            for view in viewpoints:
                film, keep = Film(scene, view, Sketcher(sketchbook(), view.intrinsics)), None
                if writer and view.topic in rig.calibration().cameras:
                    stream = writer.camera(view.topic, view.frame_format)
                    keep = partial(logbook.store, stream, view)
                films[view.name] = FilmPlayer(film, stack.enter_context(cameras[view.name]), keep)
            begin_ns = time.time_ns() - start_ns
            show = Showtime(start_ns, begin_ns, begin_ns + seconds * 1e9)
            tallies = _perform(show, pipes, films, ready)
        if writer:
            writer.add_truth(logbook.truth(times_around(begin_ns, show.now_ns())))
    return {name: tallies[name] for name in names}


@contextmanager
def _new_run(rig: Rig, run: Path | None, names: Sequence[str]) -> Iterator[RunWriter | None]:
    if run is None:
        yield None
        return
    topics = [topic for name in names for topic in rig.devices[name].cameras(name)]
    roles = {role: topic for role, topic in rig.roles.items() if topic in topics}
    with create_run(
        run, roles=roles, calibration=rig.calibration(), rig_name=rig.name, simulated=True
    ) as writer:
        yield writer


def _perform(
    show: Showtime,
    pipes: dict[str, Connection],
    films: dict[str, FilmPlayer],
    ready: Callable[[], None],
) -> dict[str, Tally]:
    stop, easel = threading.Event(), threading.Lock()
    with ThreadPoolExecutor(len(films) or 1) as pool:
        try:
            filming = {n: pool.submit(film.play, show, stop, easel) for n, film in films.items()}
            for pipe in pipes.values():
                pipe.send(show)
            with suppress(KeyboardInterrupt):
                ready()
                _watch(show, list(pipes.values()), list(filming.values()))
        finally:
            stop.set()
        tallies = {name: _last_word(name, pipe) for name, pipe in pipes.items()}
        return tallies | {name: each.result() for name, each in filming.items()}


def _watch(show: Showtime, pipes: list[Connection], filming: list[Future[Tally]]) -> None:
    """Until all players have reached the end, or one has failed."""
    while show.now_ns() < show.end_ns + _PATIENCE_S * 1e9:
        spoken = [pipe.poll() for pipe in pipes]
        if show.now_ns() < show.end_ns:
            if any(spoken) or any(each.done() and each.exception() for each in filming):
                return
        elif all(spoken) and all(each.done() for each in filming):
            return
        time.sleep(_WATCH_S)


def _last_word(name: str, pipe: Connection) -> Tally:
    with suppress(OSError):
        pipe.send(None)
    with suppress(OSError, EOFError):
        if pipe.poll(_PATIENCE_S):
            tally: Tally = pipe.recv()
            return tally
    raise ReedsError(f"the process that plays {name} has failed")


@contextmanager
def _process(instrument: Instrument, port: Port) -> Iterator[Connection]:
    """It waits for a Showtime, and answers with a Tally. It stops at any more, or if orphaned."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def main() -> None:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_IGN)
        ours.close()
        with suppress(EOFError, BrokenPipeError, ConnectionResetError):
            theirs.send(InstrumentPlayer(instrument, port, theirs.recv()).play(theirs.fileno()))

    process = context.Process(target=main)
    process.start()
    theirs.close()
    try:
        with ours:
            yield ours
    finally:
        process.kill()
        process.join()
