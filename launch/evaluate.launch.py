"""Evaluates one algorithm on one run: `reeds evaluate` under `ros2 launch`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "run": "a run folder or a plain bag",
        "algorithm": "a baseline's name, file.py:Name or package.module:Name",
        "out": "a new folder for the results",
    }
    run, algorithm, out = map(LaunchConfiguration, arguments)
    command = ["reeds", "evaluate", run, "--algorithm", algorithm, "--out", out]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, description=text) for name, text in arguments.items()),
            ExecuteProcess(cmd=command, name="reeds", output="screen"),
        ]
    )
