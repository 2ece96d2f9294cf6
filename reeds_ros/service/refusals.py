"""Why a request is not carried out."""

from http import HTTPStatus

from reeds_ros.errors import UsageError


class RefusedError(UsageError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def not_found(what: str) -> RefusedError:
    return RefusedError(HTTPStatus.NOT_FOUND, f"there is no such {what}")


def status_of(error: Exception) -> HTTPStatus:
    return error.status if isinstance(error, RefusedError) else HTTPStatus.BAD_REQUEST
