"""What the launch files share. They need only the package's prefix, so this is not imported."""

import json
import signal
from collections.abc import Iterable, Mapping

from launch import LaunchContext
from launch.actions import DeclareLaunchArgument
from launch.events.process import ProcessExited
from launch_ros.actions import Node

# Launch would otherwise kill a node 10 s after Ctrl-C, perhaps with its bags still open.
CLOSING_S = "150"
INTERRUPTED = (-signal.SIGINT, 128 + signal.SIGINT)


def declare(arguments: Mapping[str, tuple[str | None, str]]) -> list[DeclareLaunchArgument]:
    return [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]


def node(
    executable: str, given: Mapping[str, str], names: Iterable[str], **options: object
) -> Node:
    """Those of `names` that have a value become its parameters. If it fails, the launch does."""
    # In quotes: launch_ros would take the folder 007 for a number.
    texts = {name: json.dumps(given[name], ensure_ascii=False) for name in names if given[name]}
    return Node(
        package="reeds_ros",
        executable=executable,
        ros_arguments=[word for name, text in texts.items() for word in ("-p", f"{name}:={text}")],
        output="screen",
        additional_env={"PYTHONUNBUFFERED": "1"},
        sigterm_timeout=CLOSING_S,
        on_exit=_fail_with_it,
        **options,
    )


def _fail_with_it(event: ProcessExited, context: LaunchContext) -> None:
    """Only an exception gives `ros2 launch` an exit code."""
    if event.returncode not in (0, *INTERRUPTED):
        raise RuntimeError(f"{event.process_name} failed with exit code {event.returncode}")
