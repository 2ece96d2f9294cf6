"""Runs a service: its web server, and its jobs."""

import fcntl
import ipaddress
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn

from reeds_ros.errors import ReedsError
from reeds_ros.log.files import opened
from reeds_ros.sandbox.errands import check_sandbox
from reeds_ros.sandbox.warden import NoSandboxError
from reeds_ros.service.accounts import has_admin
from reeds_ros.service.database import Database
from reeds_ros.service.jobs.dispatcher import Dispatcher
from reeds_ros.service.labelling.access import agreement
from reeds_ros.service.settings import Home
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service

_MOST_REQUESTS, _CLOSING_S = 500, 5
_LEFT_BY_A_CRASH = (".building-*", ".sending-*", "files/.arriving-*", "unpacked/*/.*.partial-*")


@contextmanager
def only_server(home: Home) -> Iterator[None]:
    with opened(home.folder / "serve.lock", os.O_WRONLY | os.O_CREAT) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ReedsError(f"another reeds serve is using {home.folder}") from None
        for path in (each for pattern in _LEFT_BY_A_CRASH for each in home.folder.glob(pattern)):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
        yield


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ReedsError(f"cannot listen on {host}, port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    home: Home,
    database: Database,
    listener: socket.socket,
    ray: str | None,
    say: Callable[[str], None],
) -> None:
    """Until it is interrupted."""
    _ = home.classes, agreement(home)  # so that a fault in either is met now
    try:
        check_sandbox()
        service = Service(home, database)
    except NoSandboxError as error:
        service = Service(home, database, no_sandbox=str(error))
        say(f"Warning: {error}")
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    own_url = f"http://{host}:{port}"
    url = (home.settings.public_url or own_url).rstrip("/")
    with database.reading() as session:
        if not has_admin(session):
            say(f"There is no admin yet. Become one at {url}/register?key={service.setup_key}")
    config = uvicorn.Config(
        create_app(service, host if ipaddress.ip_address(address).is_loopback else None),
        log_level="warning",
        ws="none",
        server_header=False,
        limit_concurrency=_MOST_REQUESTS,
        timeout_graceful_shutdown=_CLOSING_S,
    )
    with Dispatcher(database, home, ray, has_sandbox=service.no_sandbox is None) as dispatcher:

        class Server(uvicorn.Server):
            def handle_exit(self, sig: int, frame: FrameType | None) -> None:
                dispatcher.stop()
                super().handle_exit(sig, frame)

        say(f"Serving {home.folder}{f' for {url}' * (url != own_url)} at {own_url}")
        Server(config).run([listener])
