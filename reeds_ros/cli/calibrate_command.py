"""`reeds calibrate`: each of its steps is a module of `cli.calibrate`, shaped like a command's."""

import argparse
from importlib import import_module

STEPS: dict[str, str] = {
    "intrinsics": "find each camera's lens, and a pair's pose, from a hand-held checkerboard",
    "photometric": "find each camera's vignette and exposures from a sweep over a still scene",
    "antennas": "find the GNSS antennas and the IMU from the lidar's motion",
    "extrinsics": "find the mounts and time offsets of cameras, lidars and radars from a board",
    "carry": "give a run the calibration of another",
    "report": "write a page of the findings, with lidar and radar over the pictures",
    "urdf": "write the rig's frames as URDF, with a hull if you have one",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")
    for name, summary in STEPS.items():
        step = steps.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module = import_module(f"reeds_ros.cli.calibrate.{name}")
        module.add_arguments(step)
        step.set_defaults(run_step=module.run)


def run(arguments: argparse.Namespace) -> int:
    return int(arguments.run_step(arguments))
