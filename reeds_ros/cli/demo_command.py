import argparse
from itertools import count
from pathlib import Path

from reeds_ros.cli.result_tables import exit_code, print_result
from reeds_ros.cli.terminal import progress_bar
from reeds_ros.errors import UsageError
from reeds_ros.evaluation import evaluate
from reeds_ros.simulation import DEMO_SECONDS, simulate

_BASELINES = ("mono_odometry", "water_detector")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new folder (default: reeds-demo, numbered if taken)",
    )


def run(arguments: argparse.Namespace) -> int:
    names = (Path("reeds-demo" if number == 1 else f"reeds-demo-{number}") for number in count(1))
    out: Path = arguments.out or next(name for name in names if not name.exists())
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} already exists; name a new folder for the demo")
    voyage = out / "simulated-voyage"
    print(f"Simulating {DEMO_SECONDS:g} s of a voyage into {voyage}", flush=True)
    with progress_bar("Simulating") as progress:
        simulate(voyage, seconds=DEMO_SECONDS, seed=0, truth=(), progress=progress)
    print(f"Evaluating {' and '.join(_BASELINES)} on the simulated data", flush=True)
    with progress_bar("Evaluating") as progress:
        result = evaluate(voyage, list(_BASELINES), out=out, progress=progress)
    print_result(result, out)
    return exit_code(result)
