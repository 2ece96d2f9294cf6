"""`reeds simulate`: writes a simulated run, or plays a simulated rig's devices live."""

import argparse
import math
import shlex
from pathlib import Path

from reeds_ros.cli.terminal import positive, progress_bar
from reeds_ros.errors import DataError, UsageError
from reeds_ros.simulation import DEMO_SECONDS, SENSORS, simulate
from reeds_ros.simulation.sensor_names import ALL
from reeds_ros.simulation.truth_names import NONE, TRUTHS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        type=Path,
        nargs="?",
        metavar="RUN",
        help="the folder to create; with --live it is optional, and gets the frames and the truth",
    )
    parser.add_argument(
        "--seconds",
        type=positive,
        metavar="S",
        help="length of the voyage; a second of one camera takes about 0.4 GB "
        f"(default: {DEMO_SECONDS}, and with --live until Ctrl-C)",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="chooses the shore, the vessels and the noise (default: %(default)s)",
    )
    parser.add_argument(
        "--sensors",
        type=_names,
        metavar="NAMES",
        help=f"separated by commas, from: {', '.join([*SENSORS, ALL])} "
        f"(default: camera, and with --live {ALL})",
    )
    parser.add_argument(
        "--truth",
        type=_names,
        metavar="NAMES",
        help=f"what to write beside poses and 2D boxes, from: {', '.join([*TRUTHS, ALL, NONE])} "
        f"(default: {ALL} that the sensors allow)",
    )
    parser.add_argument(
        "--calibration",
        action="store_true",
        help="circle before a checkerboard, with misplaced sensors, for `reeds calibrate`; "
        "by default for 180 s, with all of that rig's sensors",
    )
    parser.add_argument(
        "--traffic",
        action="store_true",
        help="pass ships of all sizes, with a lidar and faulty AIS, for `reeds annotate`; "
        "by default for 60 s",
    )
    parser.add_argument(
        "--live",
        action="store_true",
        help="play a rig's devices in real time, on loopback sockets and pseudo-terminals",
    )
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="the rig file for --live (default: the package's config/simulated.yaml)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.traffic:
        return _traffic(arguments)
    if arguments.calibration and (arguments.live or arguments.truth is not None):
        raise UsageError("a calibration run is not live and has no truth; leave those options out")
    if arguments.live and arguments.truth is not None:
        raise UsageError("a live voyage has only poses and 2D boxes as truth; leave --truth out")
    if arguments.live:
        return _play(arguments)
    if arguments.config:
        raise UsageError("--config names the rig to play; add --live")
    if not arguments.run:
        raise UsageError("name the RUN to write, or add --live")
    if arguments.calibration:
        return _trial(arguments)
    seconds = arguments.seconds or DEMO_SECONDS
    with progress_bar("Simulating") as progress:
        simulate(
            arguments.run,
            seconds=seconds,
            seed=arguments.seed,
            sensors=["camera"] if arguments.sensors is None else arguments.sensors,
            truth=[ALL] if arguments.truth is None else arguments.truth,
            progress=progress,
        )
    print(f"Wrote {seconds:g} s of simulated voyage to {arguments.run}")
    return 0


def _traffic(arguments: argparse.Namespace) -> int:
    # Slow to import, and of no use without --traffic.
    from reeds_ros.simulation.traffic.writer import TRAFFIC_SECONDS, write_traffic

    for name in ("calibration", "live", "config", "sensors", "truth"):
        if getattr(arguments, name) not in (None, False):
            raise UsageError(f"--traffic takes only --seconds and --seed; leave --{name} out")
    if not arguments.run:
        raise UsageError("name the RUN to write")
    seconds = arguments.seconds or TRAFFIC_SECONDS
    with progress_bar("Simulating") as progress:
        write_traffic(arguments.run, seconds, arguments.seed, progress=progress)
    print(f"Wrote {seconds:g} s of simulated harbour traffic to {arguments.run}")
    return 0


def _trial(arguments: argparse.Namespace) -> int:
    # Slow to import, and of no use without --calibration.
    from reeds_ros.log.run_files import CALIBRATION_FILE, calibration_text
    from reeds_ros.simulation.trial import TRIAL_SECONDS, simulate_trial
    from reeds_ros.simulation.trial_scene import survey

    path, seconds = arguments.run, arguments.seconds or TRIAL_SECONDS
    sensors = [ALL] if arguments.sensors is None else arguments.sensors
    with progress_bar("Simulating") as progress:
        true = simulate_trial(
            path, seconds=seconds, seed=arguments.seed, sensors=sensors, progress=progress
        )
    (answer := path / f"true_{CALIBRATION_FILE}").write_text(calibration_text(true), "utf-8")
    board, name = survey(arguments.seed), shlex.quote(str(path))
    flags = "--place {:.9f} {:.9f} {:.3f} --heading-deg {:.1f}".format(
        *board.place, board.heading_deg
    )
    print(f"Wrote {seconds:g} s of simulated calibration run to {path}. To calibrate it:")
    if {ALL, "lidar", "aft_lidar"} & {*sensors}:
        print(f"  reeds calibrate antennas {name} --keep gnss")
    print(
        f"  reeds calibrate extrinsics {name} {flags}\n"
        f"  reeds truth {name}\n"
        f"  reeds calibrate report {name} --out calibration.html\n"
        f"What they should find is in {answer}"
    )
    return 0


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _play(arguments: argparse.Namespace) -> int:
    # Slow to import, and of no use without --live.
    from reeds_ros.drivers.rig_file import read_rig
    from reeds_ros.simulation.live.stage import choose_devices, play

    rig = read_rig(arguments.config or _packaged_rig())
    names = choose_devices(rig, [ALL] if arguments.sensors is None else arguments.sensors)
    line = f"Ready: simulating {', '.join(names)} of {rig.path}"
    if others := [name for name in rig.devices if name not in names]:
        line += f" (not {', '.join(others)})"
    tallies = play(
        rig,
        names,
        lambda: print(line, flush=True),
        seconds=arguments.seconds or math.inf,
        seed=arguments.seed,
        run=arguments.run,
    )
    for name, tally in tallies.items():
        print(
            f"{name}: {tally.sent} sent, {tally.dropped} dropped; "
            f"{tally.idle_s:.1f} s with no reader, {tally.skipped_s:.1f} s skipped for lack of CPU"
        )
    if arguments.run:
        print(f"Wrote the frames that were sent, and the truth, to {arguments.run}")
    return 0


def _packaged_rig() -> Path:
    """Beside the package in a checkout, and under the prefix that holds it in an installation."""
    above = Path(__file__).absolute().parents[2:]
    folders = [above[0]] if (above[0] / "package.xml").is_file() else []
    for folder in (*folders, *(prefix / "share/reeds_ros" for prefix in above)):
        if (path := folder / "config/simulated.yaml").is_file():
            return path
    raise DataError("share/reeds_ros/config/simulated.yaml", "is not installed; give --config")
