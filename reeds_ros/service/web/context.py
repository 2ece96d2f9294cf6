"""What a route depends on: the service, a session, and who is asking."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from reeds_ros.service.accounts import ROLES, Role, account_of
from reeds_ros.service.database import Database
from reeds_ros.service.refusals import RefusedError
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Account
from reeds_ros.service.web.attempts import Attempts
from reeds_ros.service.web.guards import FORM_HEADER, check_form_token, check_site

LOGIN_COOKIE = "reeds_login"
SAFE_METHODS = ("GET", "HEAD")

_MOST_READERS = 8


@dataclass(frozen=True)
class Service:
    """`no_sandbox` is why it runs no submission. `setup_key` makes the first admin."""

    home: Home
    database: Database
    no_sandbox: str | None = None
    setup_key: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    attempts: Attempts = field(default_factory=Attempts)
    readers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_READERS))

    def check_open(self) -> None:
        if self.no_sandbox:
            cause = "this service has no sandbox, so it takes no submissions; tell its operator"
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, cause)


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _reading(service: Served) -> AsyncIterator[Session]:
    """Its turn is awaited. Threads that waited for connections would starve those who hold them."""
    async with service.readers:
        with service.database.reading() as session:
            yield session


def _viewer(request: Request, service: Served, bearer: _Bearer) -> Account | None:
    """The API changes nothing on a cookie alone, so no other site can make a browser use it."""
    takes_cookie = request.method in SAFE_METHODS or not request.url.path.startswith("/api/")
    if not takes_cookie and FORM_HEADER in request.headers:  # as our own pages send it
        check_site(request)
        check_form_token(request, request.headers[FORM_HEADER])
        takes_cookie = True
    cookie = request.cookies.get(LOGIN_COOKIE) if takes_cookie else None
    account = None
    if secret := bearer.credentials if bearer else cookie:
        with service.database.reading() as session:
            account = account_of(session, secret)
    if bearer and account is None:
        raise RefusedError(HTTPStatus.UNAUTHORIZED, "this token is not valid")
    request.state.viewer = account
    return account


Reading = Annotated[Session, Depends(_reading, scope="function")]
Viewer = Annotated[Account | None, Depends(_viewer)]
Number = Annotated[int, Path(ge=1, le=2**31 - 1)]


def _one_of(*roles: Role) -> Callable[[Account | None], Account]:
    def check(viewer: Viewer) -> Account:
        if viewer is None:
            raise RefusedError(HTTPStatus.UNAUTHORIZED, "log in, or send a token")
        if viewer.role not in roles:
            raise RefusedError(HTTPStatus.FORBIDDEN, f"this takes the role {' or '.join(roles)}")
        return viewer

    return check


Member = Annotated[Account, Depends(_one_of(*ROLES))]
Submitter = Annotated[Account, Depends(_one_of("submitter", "admin"))]
Annotator = Annotated[Account, Depends(_one_of("annotator", "admin"))]
Admin = Annotated[Account, Depends(_one_of("admin"))]
