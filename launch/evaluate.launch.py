"""Replays runs to algorithms and scores them, as `reeds evaluate` does."""

import runpy
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction
from launch_ros.actions import Node

SHARED = runpy.run_path(str(Path(__file__).with_name("shared.py")))
ARGUMENTS = {
    "run": (None, "a run, a folder of runs or a plain bag, or a list of them as in [a, b]"),
    "algorithm": (
        None,
        "a baseline's name, file.py:Name, package.module:Name, file.yaml or a URL, perhaps with "
        "NAME= in front; or a list",
    ),
    "task": ("", "[NAME=]TASK, that of the functions and endpoints; or a list"),
    "out": (None, "a new folder for the results"),
    "preset": ("", "such as 1280x720@10, or a list; by default, all that the run can fill"),
    "param": ("", "NAME.KEY=VALUE, a ROS parameter of the algorithm NAME; or a list"),
    "option": ("", "[NAME.]KEY=VALUE, a setting of the scoring; or a list"),
    "split": ("", "only the runs of this split"),
    "input": ("", "ROLE=TOPIC, the stream that plays a role; or a list"),
    "truth": ("", "true poses or boxes: a topic, which algorithms then do not get, or a file"),
    "truth_frame": ("", "whose poses that truth holds"),
    "start": ("", "seconds into each run"),
    "end": ("", "seconds into each run, exclusive"),
    "timeout": ("", "seconds that one step may take"),
    "isolate": ("false", "a process for each instance"),
    "nvdec": ("false", "decode on the GPU what is borrowed there, from lossless HEVC"),
    "from_topics": ("false", "take the run's messages from a player, such as ros2 bag play"),
    "smoke": ("false", "try a few frames first, and stop if any instance fails"),
    "resume": ("false", "keep the runs that the same evaluation has finished in out"),
    "ray": ("", "the address of a Ray cluster to run the passes on"),
}


def evaluator(context: LaunchContext) -> list[Node]:
    return [SHARED["node"]("evaluator", context.launch_configurations, ARGUMENTS)]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([*SHARED["declare"](ARGUMENTS), OpaqueFunction(function=evaluator)])
