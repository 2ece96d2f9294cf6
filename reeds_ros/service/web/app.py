"""Puts the routes together, and turns errors into answers."""

from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from reeds_ros import __version__
from reeds_ros.errors import ReedsError, printable
from reeds_ros.service.refusals import status_of
from reeds_ros.service.web import (
    api,
    forms,
    label_api,
    label_pages,
    pages,
    picture_api,
    privacy_api,
)
from reeds_ros.service.web.context import Service
from reeds_ros.service.web.guards import FORM_COOKIE, Guard
from reeds_ros.service.web.rendering import Frame, render

ROUTERS = [
    each.router for each in (api, label_api, picture_api, privacy_api, pages, forms, label_pages)
]


def create_app(service: Service, loopback_host: str | None = None) -> FastAPI:
    """On loopback it answers only to its own names, since a web page can point any name there."""
    # The pages that FastAPI offers for the API load their scripts from elsewhere.
    app = FastAPI(title="reeds_ros", version=__version__, docs_url=None, redoc_url=None)
    app.state.service, settings = service, service.home.settings
    for router in ROUTERS:
        app.include_router(router)
    for kind in (ReedsError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, upload_mb=settings.upload_mb)
    if loopback_host:
        public = urlsplit(settings.public_url or "").hostname or "localhost"
        hosts = ["localhost", "127.0.0.1", "[::1]", loopback_host, public]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    return app


def _refusal(request: Request, error: Exception) -> Response:
    status, message, headers = status_of(error), str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = HTTPStatus(error.status_code), error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        first, status = error.errors()[0], HTTPStatus.UNPROCESSABLE_ENTITY
        message = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": printable(message)}, status, headers)
    if status == HTTPStatus.UNAUTHORIZED and request.method == "GET":
        return RedirectResponse("/login", HTTPStatus.SEE_OTHER)
    frame = Frame(getattr(request.state, "viewer", None), request.cookies.get(FORM_COOKIE, ""))
    page = render("refusal", frame, title=status.phrase, error=printable(message))
    return HTMLResponse(page, status, headers)
