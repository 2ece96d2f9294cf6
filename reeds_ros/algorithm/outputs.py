"""Collects what a step publishes."""

import threading

from rclpy.serialization import serialize_message

from reeds_ros.algorithm.fields import conform
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.lending.protocol import MAX_OUTPUT_BYTES, pack_output


class OutputError(ReedsError):
    """An output cannot be sent to the scorer."""


class Outbox:
    """`packed` is a list during a step and None between steps."""

    def __init__(self) -> None:
        self.packed: list[bytes] | None = None
        self.size_bytes = 0
        self.thread_error: UsageError | None = None


class ResultPublisher:
    """Sends an algorithm's answers to the scorer. Made by `create_result_publisher`."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox

    def publish(self, message: object) -> None:
        """Stores a ROS message as an output of the present step.

        Raises:
            UsageError: No step is running.
        """
        outbox = self._outbox
        if (packed := outbox.packed) is None:
            error = UsageError(
                "a result was published outside a step: publish from an input's callback, a timer "
                "or on_run_end, and wait there for any thread that publishes"
            )
            # Such a thread's answers would count or not by chance, and its error might go unseen.
            if threading.current_thread() is not threading.main_thread():
                outbox.thread_error = error
            raise error
        kind = type(message)
        if not hasattr(kind, "get_fields_and_field_types"):
            raise OutputError(f"it published a {kind.__name__}, which is not a ROS message")
        try:
            conform(message)
        except TypeError as error:
            raise OutputError(str(error)) from None
        package = kind.__module__.partition(".")[0]
        output = pack_output(f"{package}/msg/{kind.__name__}", serialize_message(message))
        outbox.size_bytes += len(output)
        if outbox.size_bytes > MAX_OUTPUT_BYTES:
            raise OutputError(f"one step published over {MAX_OUTPUT_BYTES >> 20} MiB")
        packed.append(output)
