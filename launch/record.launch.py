"""Records one host's devices, as `reeds record` does."""

import runpy
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

SHARED = runpy.run_path(str(Path(__file__).with_name("shared.py")))
ARGUMENTS = {
    "run": (None, "the folder to create; with standby, the folder for runs"),
    "config": (None, "the rig file"),
    "host": ("", "which of the rig's hosts this is"),
    "seconds": ("", "stop this long after the drivers are up"),
    "standby": ("false", "wait for `reeds rig start`, or join a host that records"),
    "resume": ("false", "add to a run that this host has recorded before"),
}


def recorder(context: LaunchContext) -> list[Node]:
    return [SHARED["node"]("recorder", context.launch_configurations, ARGUMENTS)]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([*SHARED["declare"](ARGUMENTS), OpaqueFunction(function=recorder)])
