"""`reeds simulate`: writes a simulated run."""

import argparse
from pathlib import Path

from reeds_ros.cli.terminal import positive, progress_bar
from reeds_ros.simulation import DEMO_SECONDS, SENSORS, simulate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder to create")
    parser.add_argument(
        "--seconds",
        type=positive,
        default=DEMO_SECONDS,
        metavar="S",
        help="length of the voyage; a second takes about 0.4 GB (default: %(default)s)",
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
        default="camera",
        metavar="NAMES",
        help=f"separated by commas, from: {', '.join(SENSORS)} (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    with progress_bar("Simulating") as progress:
        simulate(
            arguments.run,
            seconds=arguments.seconds,
            seed=arguments.seed,
            sensors=arguments.sensors.replace(",", " ").split(),
            progress=progress,
        )
    print(f"Wrote {arguments.seconds:g} s of simulated voyage to {arguments.run}")
    return 0
