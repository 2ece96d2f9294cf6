"""Services that answer with `success` and a `message`."""

from collections.abc import Callable
from typing import Any

from reeds_ros.errors import ReedsError


def answering(handle: Callable[[Any], str]) -> Callable[[Any, Any], Any]:
    """`handle` takes the request, and returns the message or raises the reason."""

    def answer(request: object, response: Any) -> object:  # noqa: ANN401
        try:
            response.message, response.success = handle(request), True
        except (ReedsError, OSError) as error:
            response.message = str(error)
        return response

    return answer
