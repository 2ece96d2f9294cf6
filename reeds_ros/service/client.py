"""Talks to a service, for `reeds submit`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import httpx

from reeds_ros.errors import ReedsError, UsageError, printable
from reeds_ros.sandbox.limits import MB
from reeds_ros.submission.building import Source

_TIMEOUT = httpx.Timeout(300, connect=15)


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise UsageError(
                f"the server's address should start with https://, and {url!r} does not"
            )
        if not (token.isascii() and token.isprintable()):
            raise UsageError("REEDS_TOKEN does not hold a token")
        self._headers = {"Authorization": f"Bearer {token}"}

    def submit(self, source: Source, files: Mapping[str, Path]) -> dict[str, Any]:
        """`files` are by hash. Those that the service has are not sent again."""
        known = self._ask("GET", "files").json()
        for sha256, path in files.items():
            if sha256 not in known["hashes"]:
                if (size_mb := path.stat().st_size / MB) > (most_mb := known["upload_mb"]):
                    cause = f"has {size_mb:.1f} MB, and an upload may have at most {most_mb:g} MB"
                    raise ReedsError(f"{path.name} {cause}")
                with path.open("rb") as file:
                    self._ask("PUT", f"files/{sha256}", content=file)
        return dict(self._ask("POST", "submissions", json=asdict(source)).json())

    def submission(self, number: int) -> dict[str, Any]:
        return dict(self._ask("GET", f"submissions/{number}").json())

    def _ask(self, method: str, path: str, **body: Any) -> httpx.Response:  # noqa: ANN401
        try:
            url = f"{self.url}/api/{path}"
            response = httpx.request(method, url, headers=self._headers, timeout=_TIMEOUT, **body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ReedsError(f"{self.url} cannot be reached: {error}") from None
        is_json = response.headers.get("content-type") == "application/json"
        if response.is_success and (is_json or not response.content):
            return response
        said = response.json().get("detail") if is_json else None
        other = (
            f"it answers {response.status_code} {response.reason_phrase}, and not as the service"
        )
        raise ReedsError(printable(f"{self.url}: {said or other}"))
