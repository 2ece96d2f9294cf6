"""Where our nodes live: in a process that handles its own signals, and under which names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions


def host_namespace(host: str) -> str:
    return f"/hosts/{host}"


@contextmanager
def ros_running() -> Iterator[None]:
    """Remaps and log levels come from the process's own `--ros-args`, as in any ROS program."""
    rclpy.init(
        args=[*sys.argv, "--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        yield
    finally:
        rclpy.try_shutdown()
