"""A simulated network camera: H.264 over RTSP on a loopback address, interleaved in TCP."""

import base64
import hashlib
import re
import secrets
import socket
import struct
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from ipaddress import IPv4Address
from typing import BinaryIO, Self
from urllib.parse import urlsplit

import av
import numpy as np
from av.video.frame import PictureType
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.sensors.annex_b import units

_CLOCK_HZ = 90_000
_NTP_MINUS_UNIX_S = 2_208_988_800
_PAYLOAD_TYPE, _MARKER, _SENDER_REPORT, _FRAGMENT = 96, 0x80, 200, 28
_SOURCE_ID = 1
_PAYLOAD_BYTES = 1400
_SEND_TIMEOUT = struct.pack("ll", 5, 0)  # seconds and microseconds
_MAX_LINE_BYTES, _MAX_LINES = 4096, 64


class VideoEncoder:
    """As such a camera codes: no B-frames, and parameter sets apart from the frames."""

    def __init__(self, size: tuple[int, int], rate_hz: float) -> None:
        if size[0] % 2 or size[1] % 2:
            raise UsageError(f"H.264 needs an even width and height, not {size[0]}x{size[1]}")
        self._codec = av.CodecContext.create("libx264", "w")
        self._codec.width, self._codec.height = size
        self._codec.pix_fmt = "yuv420p"
        self._codec.time_base = 1 / Fraction(rate_hz).limit_denominator(1000)
        self._codec.gop_size = max(1, round(rate_hz))
        self._codec.thread_count = 1
        self._codec.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "forced-idr": "1",
            "flags": "+global_header",
        }
        self._codec.open()
        self._frames = 0
        self.parameter_sets = bytes(self._codec.extradata or b"")

    def encode(self, pixels: NDArray[np.uint8], *, key_frame: bool = False) -> bytes:
        """Grey or RGB pixels to one frame in Annex B."""
        layout = "gray" if pixels.ndim == 2 else "rgb24"
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
        frame.pts, self._frames = self._frames, self._frames + 1
        if key_frame:
            frame.pict_type = PictureType.I
        return b"".join(bytes(packet) for packet in self._codec.encode(frame))


class RtspCamera:
    """Serves one viewer at a time from its own thread while it is entered.

    With `reporting` off it sends no sender reports, so its time is unknown to the viewer.
    """

    def __init__(
        self,
        url: str,
        size: tuple[int, int],
        rate_hz: float,
        *,
        user: str | None = None,
        password: str | None = None,
    ) -> None:
        parts = urlsplit(url)
        self._address = parts.hostname or "", parts.port or 554
        if not _is_loopback(self._address[0]):
            raise UsageError(f"a simulated camera needs a loopback address, not {parts.hostname}")
        self.reporting = True
        self._path = parts.path
        self._login = (user, password or "") if user else None
        self._nonce = secrets.token_hex(16)
        self._encoder = VideoEncoder(size, rate_hz)
        self._connection: socket.socket | None = None
        self._playing = self._starting = False
        self._reported_ns: int | None = None
        self._sequence = 0xFF00  # It wraps soon, as it may on any camera.
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        try:
            self._listener = socket.create_server(self._address)
        except OSError as error:
            raise UsageError(f"no camera can be served: {error.strerror}") from error
        self._listener.settimeout(0.1)
        self._stopping.clear()
        self._thread = threading.Thread(target=self._serve, name="rtsp_camera", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping.set()
            self._hang_up()
        self._thread.join()
        self._listener.close()

    def send(
        self, pixels: NDArray[np.uint8], stamp_ns: int, *, lost_packets: Collection[int] = ()
    ) -> bool:
        """Grey or RGB, at a time in UTC. False if nobody is watching.

        `lost_packets`, counted from 0 in this frame, are numbered but not sent.
        """
        with self._lock:
            if not (self._playing and self._connection):
                return False
            frame = self._encoder.encode(pixels, key_frame=self._starting)
            self._starting = False
            try:
                self._connection.sendall(b"".join(self._packets(frame, stamp_ns, lost_packets)))
            except OSError:
                self._hang_up()
            return self._playing

    def _packets(self, frame: bytes, stamp_ns: int, lost: Collection[int]) -> Iterator[bytes]:
        ticks = round(Fraction(stamp_ns * _CLOCK_HZ, 10**9)) % 2**32
        due = self._reported_ns is None or abs(stamp_ns - self._reported_ns) >= 10**9
        if self.reporting and due:
            self._reported_ns = stamp_ns
            ntp = ((stamp_ns + _NTP_MINUS_UNIX_S * 10**9 << 32) // 10**9 + 1) % 2**64
            report = struct.pack(">BBHIQI8x", 0x80, _SENDER_REPORT, 6, _SOURCE_ID, ntp, ticks)
            yield _interleaved(1, report)
        payloads = [payload for unit in units(frame) for payload in _payloads(unit)]
        for index, payload in enumerate(payloads):
            self._sequence = (self._sequence + 1) % 2**16
            kind = _PAYLOAD_TYPE | (_MARKER if index == len(payloads) - 1 else 0)
            if index not in lost:
                header = struct.pack(">BBHII", 0x80, kind, self._sequence, ticks, _SOURCE_ID)
                yield _interleaved(0, header + payload)

    def _hang_up(self) -> None:
        self._playing = False
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        while not self._stopping.is_set():
            with suppress(OSError, ValueError):
                connection, _ = self._listener.accept()
                with connection, connection.makefile("rb") as requests:
                    self._converse(connection, requests)

    def _converse(self, connection: socket.socket, requests: BinaryIO) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _SEND_TIMEOUT)
        try:
            with self._lock:
                self._connection = connection
            while not self._stopping.is_set():
                method, url, headers = _request(requests)
                with self._lock:
                    status, rest = self._answer(method, url, headers)
                    reply = f"RTSP/1.0 {status}\r\nCSeq: {headers.get('cseq', 0)}\r\n{rest}"
                    connection.sendall(reply.encode())
        finally:
            with self._lock:
                self._playing, self._connection = False, None

    def _answer(self, method: str, url: str, headers: dict[str, str]) -> tuple[str, str]:
        """The status, and all that follows the sequence number."""
        if method == "OPTIONS":
            return "200 OK", "Public: DESCRIBE, SETUP, PLAY, TEARDOWN\r\n\r\n"
        if not self._admits(method, headers.get("authorization", "")):
            challenge = f'Digest realm="camera", nonce="{self._nonce}"'
            return "401 Unauthorized", f"WWW-Authenticate: {challenge}\r\n\r\n"
        if method == "DESCRIBE":
            if urlsplit(url).path != self._path:
                return "404 Not Found", "\r\n"
            text = self._description()
            return (
                "200 OK",
                f"Content-Type: application/sdp\r\nContent-Length: {len(text)}\r\n\r\n{text}",
            )
        if method == "SETUP":
            if "TCP" not in headers.get("transport", ""):
                return "461 Unsupported Transport", "\r\n"
            return "200 OK", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n"
        if method in ("PLAY", "TEARDOWN"):
            self._playing = self._starting = method == "PLAY"
            self._reported_ns = None
            return "200 OK", "Session: 1\r\n\r\n"
        return "501 Not Implemented", "\r\n"

    def _description(self) -> str:
        sets = ",".join(base64.b64encode(u).decode() for u in units(self._encoder.parameter_sets))
        return (
            f"v=0\r\no=- 0 0 IN IP4 {self._address[0]}\r\ns=Simulated camera\r\nt=0 0\r\n"
            f"m=video 0 RTP/AVP {_PAYLOAD_TYPE}\r\na=rtpmap:{_PAYLOAD_TYPE} H264/{_CLOCK_HZ}\r\n"
            f"a=fmtp:{_PAYLOAD_TYPE} packetization-mode=1;sprop-parameter-sets={sets}\r\n"
        )

    def _admits(self, method: str, authorization: str) -> bool:
        """By RFC 2069's digest."""
        if not self._login:
            return True
        given = dict(re.findall(r'(\w+)="([^"]*)"', authorization))
        user, password = self._login
        secret, request = _md5(f"{user}:camera:{password}"), _md5(f"{method}:{given.get('uri')}")
        return given.get("response") == _md5(f"{secret}:{self._nonce}:{request}")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or IPv4Address(host).is_loopback
    except ValueError:
        return False


def _md5(text: str) -> str:
    return hashlib.md5(text.encode()).hexdigest()


def _interleaved(channel: int, packet: bytes) -> bytes:
    return struct.pack(">cBH", b"$", channel, len(packet)) + packet


def _payloads(unit: bytes) -> Iterator[bytes]:
    """RFC 6184: the unit as it is, or in fragments of type A."""
    if len(unit) <= _PAYLOAD_BYTES:
        yield unit
        return
    for start in range(1, len(unit), _PAYLOAD_BYTES):
        ends = (start == 1) << 7 | (start + _PAYLOAD_BYTES >= len(unit)) << 6
        header = bytes([unit[0] & 0xE0 | _FRAGMENT, ends | unit[0] & 0x1F])
        yield header + unit[start : start + _PAYLOAD_BYTES]


def _request(requests: BinaryIO) -> tuple[str, str, dict[str, str]]:
    """The method, the address and the headers. Raises ValueError when there are no more."""
    while (first := requests.read(1)) == b"$":  # The viewer's own reports.
        requests.read(int.from_bytes(requests.read(3)[1:]))
    method, url = (first + requests.readline(_MAX_LINE_BYTES)).decode().split()[:2]
    headers: dict[str, str] = {}
    for _ in range(_MAX_LINES):
        if not (line := requests.readline(_MAX_LINE_BYTES).decode().strip()):
            return method, url, headers
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    raise ValueError("the request is too long")
