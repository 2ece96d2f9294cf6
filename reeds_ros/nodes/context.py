"""Where our nodes live: in a process that handles its own signals, and under which names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions

from reeds_ros.lending.middleware import stop_discovery


def host_namespace(host: str) -> str:
    return f"/hosts/{host}"


@contextmanager
def ros_running() -> Iterator[None]:
    """Remaps and log levels come from the process's own `--ros-args`, as in any ROS program.

    Within the block, the last node must be destroyed by `destroy_last`.
    """
    rclpy.init(
        args=[*sys.argv, "--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        yield
    finally:
        stop_discovery()
        rclpy.try_shutdown()
