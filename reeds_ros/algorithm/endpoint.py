"""A model behind HTTP, as a function. docs/models.md gives the requests and the responses."""

import base64
import io
import json
import os
import re
import struct
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter, Signature
from typing import Any
from urllib.parse import unquote

import cv2
import httpx
import numpy as np
from numpy.typing import NDArray

from reeds_ros.algorithm.conventions import CONVENTIONS, SENSORS, Caller
from reeds_ros.algorithm.outputs import LateError, OutputError
from reeds_ros.errors import ReedsError, UsageError, printable, suggest

TOKEN_ENV = "REEDS_ENDPOINT_TOKEN"
RETRIES, MAX_RETRIES = 3, 10
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 8.0
MAX_RESPONSE_BYTES = 64 << 20  # a flow at 3208x2200 is 57 MB
# The client gives up before the replay node does, which would end every preset and not say why.
_SHARE_OF_STEP = 0.9
_CONNECT_S = 5.0
_SENSORS = dict(zip(("camera", "stereo", "lidar", "radar"), SENSORS, strict=True))
_SETTINGS = ("sensor", "retries", "token_env")
_PNG, _NPY = b"\x89PNG\r\n\x1a\n", b"\x93NUMPY"
_CONNECTION_ERRORS = (httpx.NetworkError, httpx.ConnectTimeout, httpx.RemoteProtocolError)


class _TryAgainError(Exception):
    def __init__(self, cause: str, pause_s: float = 0.0) -> None:
        super().__init__(cause)
        self.pause_s = pause_s


@dataclass
class Endpoint:
    """Raises UsageError. `timeout_s` is a step's, and bounds all the tries for a frame together."""

    url: str = field(repr=False)
    task: str
    timeout_s: float
    parameters: Mapping[str, Any]

    def __post_init__(self) -> None:
        self._shown = shown_url(self.url)
        self._retries = retries = self.parameters.get("retries", RETRIES)
        if type(retries) is not int or not 0 <= retries <= MAX_RETRIES:
            raise UsageError(f"retries must be from 0 to {MAX_RETRIES}, not {retries!r}")
        self._token()
        names: tuple[str, ...] = ()
        if (sensor := self.parameters.get("sensor")) is not None:
            if not CONVENTIONS[self.task].any_sensor:
                raise UsageError(f"the sensor of {self.task} cannot be chosen")
            if str(sensor) not in _SENSORS:
                raise UsageError(f"there is no sensor {sensor!r}; {suggest(str(sensor), _SENSORS)}")
            names = _SENSORS[sensor]
        caller = Caller(self.task, names)
        self._inputs, self._are_pictures = caller.inputs, "intrinsics" in caller.extras
        taken = [name for name in (*caller.inputs, *caller.extras) if name != "camera_info"]
        self.__signature__ = Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in taken]
            + [Parameter("parameters", Parameter.VAR_KEYWORD)]
        )

    def __call__(self, *inputs: Any, **keywords: Any) -> object:  # noqa: ANN401
        deadline_s = time.monotonic() + _SHARE_OF_STEP * self.timeout_s
        extras = {key: value for key, value in keywords.items() if key not in self.parameters}
        named = dict(zip(self._inputs, inputs, strict=True)) | extras
        request = {
            "task": self.task,
            "instance": self._instance,
            "parameters": {k: v for k, v in self.parameters.items() if k not in _SETTINGS},
            **{name: self._encoded(name, value) for name, value in named.items()},
        }
        body = self._with_retries(json.dumps(request).encode(), deadline_s)
        try:
            return self._decoded(body, inputs[0].shape[:2])
        except (ValueError, EOFError, MemoryError, RecursionError, struct.error) as error:
            cause = self._redacted(str(error))
            raise OutputError(f"the answer of {self._shown} cannot be read: {cause}") from None

    @cached_property
    def _instance(self) -> str:
        return uuid.uuid4().hex

    @cached_property
    def _client(self) -> httpx.Client:
        # A compressed answer could swell past any limit.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if token := self._token():
            headers["Authorization"] = f"Bearer {token}"
        is_local = httpx.URL(self.url).host in ("localhost", "127.0.0.1", "::1")
        return httpx.Client(headers=headers, follow_redirects=False, trust_env=not is_local)

    def _token(self) -> str:
        token = os.environ.get(str(self.parameters.get("token_env", TOKEN_ENV)), "").strip()
        if "token_env" in self.parameters and not token:  # not repeated: it may be the token itself
            raise UsageError("token_env must name an environment variable that holds the token")
        if not re.fullmatch(r"[!-~]*", token):
            raise UsageError("the endpoint's token has a space or a character that is not ASCII")
        return token

    def _with_retries(self, request: bytes, deadline_s: float) -> bytes:
        tries = 0
        while True:
            tries += 1
            try:
                return self._post(request, deadline_s)
            except _TryAgainError as error:
                cause = f"{self._shown} {self._redacted(str(error))}"
                pause_s = max(error.pause_s, min(FIRST_PAUSE_S * 2 ** (tries - 1), LONGEST_PAUSE_S))
            if tries > self._retries:
                raise ReedsError(f"{cause} (tries: {tries})")
            if time.monotonic() + pause_s >= deadline_s:
                raise ReedsError(f"{cause} (tries: {tries}; --timeout leaves no time for more)")
            sys.stderr.write(f"{cause}; trying again in {pause_s:g} s\n")
            time.sleep(pause_s)

    def _post(self, request: bytes, deadline_s: float) -> bytes:
        left_s = max(deadline_s - time.monotonic(), 0.001)
        timeout = httpx.Timeout(left_s, connect=min(left_s, _CONNECT_S))
        try:
            with self._client.stream("POST", self.url, content=request, timeout=timeout) as reply:
                body = self._read(reply, deadline_s)
        except _CONNECTION_ERRORS as error:
            raise _TryAgainError(f"could not be reached: {error}") from None
        except httpx.TimeoutException:
            raise LateError(
                f"{self._shown} did not answer in {_SHARE_OF_STEP * self.timeout_s:.3g} s; "
                "--timeout can allow more"
            ) from None
        except httpx.HTTPError as error:
            raise ReedsError(f"{self._shown}: {self._redacted(str(error))}") from None
        if reply.is_success:
            return body
        cause = f"answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
        if reply.is_redirect:
            raise ReedsError(f"{self._shown} {cause}; redirects are not followed: name the target")
        if said := self._redacted(body[:10_000].decode(errors="replace")):
            cause += f": {said}"
        if reply.status_code == httpx.codes.TOO_MANY_REQUESTS or reply.is_server_error:
            pause = re.fullmatch(r"\d{1,9}", reply.headers.get("Retry-After", ""))
            raise _TryAgainError(cause, float(pause[0]) if pause else 0.0)
        raise ReedsError(f"{self._shown} {cause}")

    def _read(self, reply: httpx.Response, deadline_s: float) -> bytes:
        body = bytearray()
        for chunk in reply.iter_raw():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                raise OutputError(f"{self._shown} answered over {MAX_RESPONSE_BYTES >> 20} MiB")
            if time.monotonic() > deadline_s:  # httpx bounds only each read
                raise httpx.ReadTimeout("")
        return bytes(body)

    def _redacted(self, text: str) -> str:
        """A server may repeat what it was sent."""
        url = httpx.URL(self.url)
        basic = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        queried = re.findall(r"=([^&]{4,})", url.query.decode())
        secrets = [self._token(), url.password or url.username, basic * bool(url.userinfo)]
        for secret in filter(None, (*secrets, *queried, *map(unquote, queried))):
            text = text.replace(secret, "***")
        return printable(text).strip()[:300]

    def _encoded(self, name: str, value: Any) -> object:  # noqa: ANN401
        if not isinstance(value, np.ndarray):
            return value
        if self._are_pictures and value.ndim == 3:
            data = cv2.imencode(".png", cv2.cvtColor(value, cv2.COLOR_RGB2BGR))[1].tobytes()
        elif name in ("points", "previous", "intensity", "echoes"):
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            data = file.getvalue()
        else:
            return value.tolist()
        return base64.b64encode(data).decode()

    def _decoded(self, body: bytes, size: tuple[int, int]) -> object:
        if body.startswith(_NPY):
            return np.load(io.BytesIO(body), allow_pickle=False)
        if body.startswith(_PNG):
            if self.task not in _FROM_PNG:
                raise ValueError(f"a PNG cannot answer {self.task}")
            return _FROM_PNG[self.task](_png(body, size))
        try:
            return json.loads(body) if body else None
        except ValueError as error:
            raise ValueError(f"it is not .npy, PNG or JSON ({error})") from None


def shown_url(url: str) -> str:
    """Without its credentials and its query. Raises UsageError, which repeats none of it."""
    try:
        parts = httpx.URL(url)
        is_valid = parts.scheme in ("http", "https") and parts.host and (parts.port or 0) < 1 << 16
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise UsageError("an endpoint's URL must be as in http://HOST:PORT/PATH, or https://")
    return f"{parts.scheme}://{parts.netloc.decode()}{parts.path}"


def _png(body: bytes, size: tuple[int, int]) -> NDArray[Any]:
    width, height = struct.unpack_from(">II", body, 16)
    if (height, width) != size:  # before decoding, which a small file can make huge
        raise ValueError(f"the PNG is {width}x{height}, but the frame is {size[1]}x{size[0]}")
    if (values := cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("the PNG is damaged")
    return values[..., 2::-1] if values.ndim == 3 else values


def _millimetres(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.dtype != np.uint16:
        raise ValueError("a PNG of depths must have 16 bits, in millimetres")
    return values.astype(np.float32) / np.float32(1000)


_FROM_PNG: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    **dict.fromkeys(("semantic_segmentation", "instance_segmentation", "restoration"), np.asarray),
    **dict.fromkeys(("monocular_depth", "video_depth"), _millimetres),
}
