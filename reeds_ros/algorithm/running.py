"""A `main` for an algorithm that is started by hand."""

from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException

from reeds_ros.algorithm.node import AlgorithmNode
from reeds_ros.errors import ReedsError
from reeds_ros.lending.middleware import destroy_last

_LOOK_S = 0.5


def main(algorithm: type[AlgorithmNode]) -> None:
    """Starts ROS with the command line's arguments, and spins one node until Ctrl-C.

    Raises:
        SystemExit: With the reason, if the node cannot borrow what it asks for.
    """
    rclpy.init()
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            node = algorithm()  # type: ignore[call-arg]
            try:
                # rclpy.spin can sleep through a signal's shutdown, if that comes between two waits.
                (executor := rclpy.get_global_executor()).add_node(node)
                while rclpy.ok():
                    executor.spin_once(_LOOK_S)
            except Exception:
                if rclpy.ok():  # else a signal has shut ROS down under a callback
                    raise
            finally:
                destroy_last(node)
    except ReedsError as error:
        raise SystemExit(f"{algorithm.__name__}: {error}") from None
    finally:
        rclpy.try_shutdown()
