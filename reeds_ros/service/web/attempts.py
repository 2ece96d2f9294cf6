"""How often a password may be tried, and an account be made."""

import ipaddress
from contextlib import suppress
from http import HTTPStatus

from fastapi import Request
from limits import parse_many
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from reeds_ros.service.refusals import RefusedError

# A stranger soon meets the first, and so cannot easily use up a name's tries for its owner.
_LIMITS = {
    "name from address": parse_many("5/minute; 20/hour"),
    "address": parse_many("30/minute"),
    "name": parse_many("100/hour"),
    "registration": parse_many("20/hour"),
}


class Attempts:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def log_in(self, request: Request, name: str) -> None:
        """Counts a try before it is made. Raises RefusedError."""
        self._count("address", _address(request))
        self._count("name from address", _key(name), _address(request))
        self._count("name", _key(name))

    def succeeded(self, request: Request, name: str) -> None:
        for limit in _LIMITS["name from address"]:
            self._limiter.clear(limit, "name from address", _key(name), _address(request))

    def register(self, request: Request) -> None:
        self._count("registration", _address(request))

    def _count(self, kind: str, *keys: str) -> None:
        for limit in _LIMITS[kind]:
            if not self._limiter.hit(limit, kind, *keys):
                cause = f"too many tries; wait for up to one {limit.GRANULARITY.name}"
                raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, cause)


def _key(name: str) -> str:
    return name.strip().lower()[:50]


def _address(request: Request) -> str:
    """One subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or ipaddress.IPv6Network((address, 64), strict=False))
    return host
