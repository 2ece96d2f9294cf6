"""Collects what a step publishes."""

import copy
import threading
from collections.abc import Callable

from rclpy.serialization import serialize_message
from std_msgs.msg import Header

from reeds_ros.algorithm.fields import conform, type_name_of
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.lending.protocol import MAX_OUTPUT_BYTES, output_parts


class OutputError(ReedsError):
    """An output cannot be sent to the scorer."""


class LateError(ReedsError):
    """An answer that was to come from elsewhere did not come in time."""


class Outbox:
    """`packed` is a list during a step and None between steps."""

    def __init__(self) -> None:
        self.packed: list[bytes] | None = None
        self.size_bytes = 0
        self.thread_error: UsageError | None = None


class ResultPublisher:
    """Sends an algorithm's answers to the scorer. Made by `create_result_publisher`."""

    def __init__(self, outbox: Outbox, to_topic: Callable[[type, bytes], None] | None) -> None:
        self._outbox = outbox
        self._to_topic = to_topic

    def publish(self, message: object, *, prompt: Prompt | None = None) -> None:
        """Stores a ROS message as an output of the present step, or by hand, publishes it.

        An answer to `prompt` is sent with that prompt's stamp. `message` itself is not changed.

        Raises:
            UsageError: The node is being evaluated, and no step is running.
        """
        if prompt is not None:
            message = _answering(message, prompt)
        if self._to_topic:
            self._to_topic(type(message), _serialized(message))
            return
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
        parts = output_parts(type_name_of(type(message)), _serialized(message))
        outbox.size_bytes += sum(map(len, parts))
        if outbox.size_bytes > MAX_OUTPUT_BYTES:
            raise OutputError(f"one step published over {MAX_OUTPUT_BYTES >> 20} MiB")
        packed += parts


def _answering(message: object, prompt: Prompt) -> object:
    if not isinstance(prompt, Prompt):
        raise UsageError(f"prompt= takes the callback's Prompt, not a {type(prompt).__name__}")
    if not isinstance(header := getattr(message, "header", None), Header):
        return message  # it is refused later, with a better reason
    answer = copy.copy(message)
    answer.header = Header(stamp=prompt.header.stamp, frame_id=header.frame_id)  # type: ignore[attr-defined]
    return answer


def _serialized(message: object) -> bytes:
    if not hasattr(message, "get_fields_and_field_types"):
        raise OutputError(f"it published a {type(message).__name__}, which is not a ROS message")
    try:
        conform(message)
    except TypeError as error:
        raise OutputError(str(error)) from None
    data: bytes = serialize_message(message)
    return data
