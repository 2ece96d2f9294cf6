"""A GigE Vision camera through Aravis: its features by name, and its frames in our own memory."""

import ctypes
import mmap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from reeds_ros.drivers.driver import LinkError

CHUNKS = {"ExposureTime": float, "Gain": float, "Timestamp": int, "FrameID": int}
SOCKET_BUFFER_BYTES = 32 << 20
_HEARTBEAT_REGISTER, _PRIVILEGE_REGISTER = 0x938, 0xA00
# Aravis is heard from once a second. After a crash, the next process must wait this out.
_HEARTBEAT_MS = 1500
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "float", str: "string"}


@dataclass(frozen=True)
class _Library:
    aravis: Any
    address: Callable[[str], object]
    error: type[Exception]
    received_bytes: Callable[[Any], int]


@cache
def _library() -> _Library:
    try:
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis, Gio, GLib

        get_data = ctypes.CDLL("libaravis-0.8.so.0").arv_buffer_get_data
    except (ImportError, ValueError, OSError) as error:
        raise LinkError(
            f"Aravis 0.8 cannot be loaded ({error}); install the Debian packages "
            "gir1.2-aravis-0.8, libgirepository1.0-dev, libcairo2-dev and pkg-config, and then "
            "the extra reeds_ros[cameras]"
        ) from error
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def received_bytes(buffer: Any) -> int:  # noqa: ANN401
        """PyGObject tells this only with a copy of the whole frame."""
        size = ctypes.c_size_t()
        get_data(ctypes.c_void_p(unwrap(buffer.__gpointer__, None)), ctypes.byref(size))
        return size.value

    return _Library(Aravis, Gio.InetAddress.new_from_string, GLib.Error, received_bytes)


# Aravis' XML parser keeps its state in globals, and `reeds doctor` opens cameras side by side.
_opening = threading.Lock()


class RefusedError(LinkError):
    """The camera answers, but lacks a feature or does not take a value."""


@contextmanager
def _doing(what: str) -> Iterator[None]:
    library = _library()
    try:
        yield
    except library.error as error:
        failure: Any = error
        aravis = library.aravis
        if failure.matches(aravis.device_error_quark(), aravis.DeviceError.TIMEOUT):
            raise LinkError(f"cannot {what}: the camera does not answer") from None
        raise RefusedError(f"cannot {what}: {failure.message}") from None


class Device:
    """Controls one camera, and never broadcasts. For one thread at a time. Raises LinkError."""

    def __init__(self, host_address: str, address: str) -> None:
        library = _library()
        with _opening, _doing(f"open {address}"):
            self._device = library.aravis.GvDevice.new(
                *map(library.address, (host_address, address))
            )
        deadline_s = time.monotonic() + 1.5 * _HEARTBEAT_MS / 1000
        while not self._device.is_controller():
            if time.monotonic() > deadline_s:
                self.close()
                raise LinkError(f"another program controls the camera at {address}")
            time.sleep(0.1)
            with suppress(library.error):
                self._device.take_control()
        self._device.set_packet_size_adjustment(library.aravis.GvPacketSizeAdjustment.NEVER)
        with _doing("set the heartbeat"):
            self._device.write_register(_HEARTBEAT_REGISTER, _HEARTBEAT_MS)

    def check_control(self) -> None:
        """Serves as a heartbeat too."""
        with _doing("keep control"):
            privilege = self._device.read_register(_PRIVILEGE_REGISTER)
        if not privilege:
            raise LinkError("control of the camera was lost")

    def has(self, feature: str) -> bool:
        with _doing(f"look for {feature}"):
            return bool(self._device.is_feature_available(feature))

    def get(self, feature: str, kind: type) -> Any:  # noqa: ANN401
        """An enumeration's `kind` is str."""
        with _doing(f"read {feature}"):
            return getattr(self._device, f"get_{_TYPE_NAMES[kind]}_feature_value")(feature)

    def bounds(self, feature: str, kind: type) -> tuple[Any, Any]:
        with _doing(f"read the range of {feature}"):
            low, high = getattr(self._device, f"get_{_TYPE_NAMES[kind]}_feature_bounds")(feature)
        return low, high

    def increment(self, feature: str) -> int:
        with _doing(f"read the step of {feature}"):
            return max(1, int(self._device.get_integer_feature_increment(feature)))

    def set(self, feature: str, value: float | str) -> None:
        """Writes only a change: the feature may be locked, and PTP would have to lock anew."""
        kind = type(value)
        if not self.has(feature):
            raise RefusedError(f"the camera has no {feature}")
        if self.get(feature, kind) == value:
            return
        if kind in (int, float):
            low, high = self.bounds(feature, kind)
            if not low <= value <= high:
                raise RefusedError(f"{feature} cannot be {value:g}, only {low:g} to {high:g}")
        with _doing(f"set {feature} to {value}"):
            getattr(self._device, f"set_{_TYPE_NAMES[kind]}_feature_value")(feature, value)

    def execute(self, command: str) -> None:
        with _doing(f"execute {command}"):
            self._device.execute_command(command)

    def close(self) -> None:
        """Gives up control once the stream is closed too. Takes seconds if the camera is gone."""
        self._device = None

    def open_stream(self, buffers: int, payload_bytes: int, patience_s: float) -> "Stream":
        """A frame is given up when none of its packets has come for `patience_s`."""
        with _doing("open the stream"):
            # A Device would insist on a callback, which takes the GIL in the receiving thread.
            camera = _library().aravis.Camera.new_with_device(self._device)
            stream = camera.create_stream(None, None)
        stream.props.socket_buffer = _library().aravis.GvStreamSocketBuffer.FIXED
        stream.props.socket_buffer_size = SOCKET_BUFFER_BYTES
        stream.props.frame_retention = round(patience_s * 1e6)
        stream.props.packet_request_ratio = 2.0
        return Stream(stream, self._device.create_chunk_parser(), buffers, payload_bytes)


@dataclass(slots=True)
class Arrival:
    """One frame, whose `data` is ours until `give_back`. A `block_id` of 0 had no leader.

    `data` is empty unless every packet came.
    """

    block_id: int
    camera_ns: int
    arrival_ns: int
    data: memoryview
    give_back: Callable[[], None]
    buffer: Any


class Stream:
    """Aravis fills the buffers from its own thread. Their memory outlives `close` while in use."""

    def __init__(self, stream: Any, parser: Any, buffers: int, payload_bytes: int) -> None:  # noqa: ANN401
        self.buffers = buffers
        self.payload_bytes = payload_bytes
        self.lent = 0
        self._stream = stream
        self._readers = [
            (name, getattr(parser, f"get_{_TYPE_NAMES[kind]}_value"))
            for name, kind in CHUNKS.items()
        ]
        self._lock = threading.Lock()
        for _ in range(buffers):
            # Populated now, or the first frames would wait for the kernel to find pages.
            memory = mmap.mmap(-1, payload_bytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
            address = np.frombuffer(memory, np.uint8).ctypes.data
            buffer = _library().aravis.Buffer.new(payload_bytes, address)
            # PyGObject keeps this attribute for as long as Aravis has the buffer.
            buffer.memory = memoryview(memory)
            stream.push_buffer(buffer)

    def take(self, timeout_s: float) -> Arrival | None:
        if (buffer := self._stream.timeout_pop_buffer(round(timeout_s * 1e6))) is None:
            return None
        library = _library()
        whole = buffer.get_status() == library.aravis.BufferStatus.SUCCESS
        with self._lock:
            self.lent += 1
        return Arrival(
            buffer.get_frame_id(),
            buffer.get_timestamp(),
            buffer.get_system_timestamp(),
            buffer.memory[: library.received_bytes(buffer) if whole else 0],
            lambda: self._give_back(buffer),
            buffer,
        )

    def chunks(self, arrival: Arrival) -> dict[str, Any]:
        """All of CHUNKS, as the camera's description decodes them, or else none."""
        if not arrival.buffer.has_chunks():
            return {}
        try:
            return {name: read(arrival.buffer, f"Chunk{name}") for name, read in self._readers}
        except _library().error:
            return {}

    def count(self, name: str) -> int:
        """One of Aravis' statistics."""
        return int(self._stream.get_info_uint64_by_name(name))

    def close(self) -> None:
        """Takes seconds if the camera is gone, and holds up no `give_back` meanwhile."""
        with self._lock:
            stream, self._stream = self._stream, None
        del stream

    def _give_back(self, buffer: Any) -> None:  # noqa: ANN401
        with self._lock:
            self.lent -= 1
            if self._stream:
                buffer.set_frame_id(0)  # Only a leader sets it.
                self._stream.push_buffer(buffer)
