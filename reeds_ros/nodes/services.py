"""Services that answer with `success` and a `message`."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from reeds_ros.errors import ReedsError

_FINDING_S = 5.0


def offer(node: Node, kind: type, name: str, handle: Callable[[Any], str]) -> None:
    """`handle` takes the request, and returns the message or raises the reason."""

    def answer(request: object, response: Any) -> object:  # noqa: ANN401
        try:
            response.message, response.success = handle(request), True
        except (ReedsError, OSError) as error:
            response.message = str(error)
        return response

    service = node.create_service(kind, name, answer)
    send_once = service.send_response

    def send(response: object, header: object) -> None:
        # A new caller's request can arrive before its listener is discovered. Fast DDS then waits
        # 0.1 s and drops the response, which rclpy tells only by a warning.
        deadline_s = time.monotonic() + _FINDING_S
        while time.monotonic() < deadline_s:
            with warnings.catch_warnings(record=True, action="always") as warned:
                send_once(response, header)
            if not any("failed to send response" in str(each.message) for each in warned):
                return
        node.get_logger().warning(f"{name} was carried out, but its caller was not found")

    service.send_response = send
