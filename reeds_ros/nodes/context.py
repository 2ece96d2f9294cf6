"""Where our nodes live: in a process that handles its own signals, and under which names."""

from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions


def host_namespace(host: str) -> str:
    return f"/hosts/{host}"


@contextmanager
def ros_running() -> Iterator[None]:
    rclpy.init(
        args=["--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        yield
    finally:
        rclpy.try_shutdown()
