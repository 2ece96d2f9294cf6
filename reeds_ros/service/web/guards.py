"""What holds for every request: its size, its site, and the headers of its answer."""

import re
import secrets
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reeds_ros.sandbox.limits import MB
from reeds_ros.service.refusals import RefusedError

FORM_COOKIE, FORM_FIELD, FORM_HEADER = "reeds_form", "form_token", "X-Form-Token"

_MOST_PLAIN_MB = 1
_UPLOADS = re.compile(r"/submit|/api/files/.*|/api/runs/\d+/labels/file")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    """A body is counted as it is read, so one that is not read costs nothing."""

    def __init__(self, app: ASGIApp, upload_mb: float) -> None:
        self._app, self._upload_mb = app, upload_mb

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_upload = _UPLOADS.fullmatch(scope["path"])
        most_mb = self._upload_mb if is_upload else _MOST_PLAIN_MB
        declared_bytes, read_bytes = int(Headers(scope=scope).get("content-length", 0)), 0

        def check(size_bytes: int) -> None:
            if size_bytes > most_mb * MB:
                cause = (
                    f"{'an upload' if is_upload else 'a request'} may have at most {most_mb:g} MB"
                )
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)

        async def counted() -> Message:
            nonlocal read_bytes
            check(declared_bytes)
            message = await receive()
            check(read_bytes := read_bytes + len(message.get("body", b"")))
            return message

        async def headed(message: Message) -> None:
            if message["type"] == "http.response.start":
                (headers := MutableHeaders(scope=message)).update(_HEADERS)
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        await self._app(scope, counted, headed)


def check_site(request: Request) -> None:
    """By what the browser says. A neighbouring site could set our cookie, but not these."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is None and origin is not None:
        site = "same-origin" if urlsplit(origin).netloc == request.headers.get("host") else "other"
    if site not in (None, "same-origin", "none"):
        raise RefusedError(HTTPStatus.FORBIDDEN, "this form was sent from another site")


def check_form_token(request: Request, given: object) -> None:
    expected = request.cookies.get(FORM_COOKIE, "")
    if not (expected and secrets.compare_digest(expected.encode(), str(given).encode())):
        raise RefusedError(HTTPStatus.FORBIDDEN, "this form is out of date; load its page again")
