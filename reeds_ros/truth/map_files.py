"""Reads users' maps of depth, disparity, flow and labels: PNG, PFM, .flo, .npy and .npz."""

import io
import math
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.truth.records import UNLABELLED, MapKind

MAX_PIXELS = 1 << 26
MAX_FILE_BYTES = 1 << 30

_MASKS = (MapKind.CLASSES, MapKind.INSTANCES)
# What one step of a whole number is, in metres or pixels: RGB-D cameras' and KITTI's conventions.
_STEPS = {MapKind.DEPTH: 1e-3, MapKind.DISPARITY: 1 / 256, MapKind.FLOW: 1 / 64}
_KITTI_ZERO = 32768
_UNKNOWN_FLOW_PX = 1e9
_PFM_HEADER = re.compile(rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+([-+]?)[\d.][\d.eE+-]{0,30} *\r?\n")


def read_map_file(
    path: Path, kind: MapKind, *, scale: float | None = None, as_given: bool = False
) -> NDArray[Any]:
    """The array that `kind` describes. Raises DataError.

    16-bit depth is in millimetres with 0 and 65535 unknown, and 16-bit disparity and flow are as
    KITTI stores them. Floats are in metres or pixels. `scale`, if given, is what a stored 1 means.
    A mask's negative labels are UNLABELLED. `as_given` keeps floats that no true map could hold,
    as relative depths may: zero, negative and infinite ones.
    """
    if (decode := _DECODERS.get(path.suffix.lower())) is None:
        raise DataError(path, f"a map's name must end in {', '.join(_DECODERS)}")
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"it has {size} bytes, and the limit is {MAX_FILE_BYTES}")
        if not path.is_file():
            raise ValueError("it is not a file")
        values = _picture(decode(path.read_bytes()), kind)
        with np.errstate(all="ignore"):  # what a float32 cannot hold is unknown
            if as_given and values.dtype.kind == "f":
                return np.asarray(values * (scale or 1.0), np.float32)
            return _labels(values) if kind in _MASKS else _measures(values, kind, scale)
    except OSError as error:
        raise DataError(path, error.strerror or str(error)) from None
    except ValueError as error:
        raise DataError(path, str(error)) from None


def read_map_of(
    size: tuple[int, int], path: Path, kind: MapKind, *, scale: float | None = None
) -> NDArray[Any]:
    """The map of a picture of that width and height."""
    values = read_map_file(path, kind, scale=scale)
    if (found := values.shape[1::-1]) != size:
        cause = f"it is {found[0]}x{found[1]}, but its picture is {size[0]}x{size[1]}"
        raise DataError(path, cause)
    return values


def paired_map_files(truth: Path, estimate: Path) -> list[tuple[Path, Path | None]]:
    """Two files, or each map in a folder of truth with the estimate of its name, if there is one.

    Names are compared without their last suffix.
    """
    for path in (truth, estimate):
        if not path.exists():
            raise DataError(path, "there is no such file or folder")
    if truth.is_dir() != estimate.is_dir():
        raise DataError(estimate, "the truth and the estimate must both be files, or both folders")
    if not truth.is_dir():
        return [(truth, estimate)]
    true_maps, estimates = _maps_in(truth), _maps_in(estimate)
    if not true_maps.keys() & estimates.keys():
        example = next(iter(true_maps.values())).name
        raise DataError(estimate, f"no map in it is named as a true one is, such as {example}")
    return [(path, estimates.get(name)) for name, path in true_maps.items()]


def _maps_in(folder: Path) -> dict[str, Path]:
    def in_counting_order(path: Path) -> list[str]:
        return [part.zfill(20) for part in re.split(r"(\d+)", path.stem)]

    try:
        paths = sorted(sorted(folder.iterdir()), key=in_counting_order)
    except OSError as error:
        raise DataError(folder, error.strerror or str(error)) from None
    found: dict[str, Path] = {}
    for path in paths:
        is_map = path.suffix.lower() in _DECODERS and not path.name.startswith(".")
        if is_map and found.setdefault(path.stem, path) != path:
            raise DataError(path, f"{found[path.stem].name} has the same name; keep one of them")
    if not found:
        raise DataError(folder, f"it holds no file that ends in {', '.join(_DECODERS)}")
    return found


def _picture(values: NDArray[Any], kind: MapKind) -> NDArray[Any]:
    """Without a network's axes of one, and with the channels last."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"it holds {values.dtype!s:.60}, not numbers")
    shape, axes = values.shape, 3 if kind == MapKind.FLOW else 2
    while values.ndim > axes and len(values) == 1:
        values = values[0]
    if values.ndim == 3 and axes == 2 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim == axes == 3 and len(values) == 2 and values.shape[2] > 3:
        values = np.moveaxis(values, 0, 2)
    if values.ndim != axes or values.shape[2:] not in ((), (2,), (3,)) or not values.size:
        wanted = "(height, width, 2)" if axes == 3 else "(height, width), with one channel"
        raise ValueError(f"its shape is {shape}, but a map of {kind} is {wanted}")
    _check_size(values.shape[1], values.shape[0])
    return values


def _labels(values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.dtype.kind == "f" and not (values == np.rint(values)).all():
        raise ValueError("it holds fractions or NaN, but labels are whole numbers")
    if (largest := values.max().item()) > UNLABELLED:
        raise ValueError(f"it holds the label {largest}, and the limit is {UNLABELLED}")
    labels = values.astype(np.uint16, order="C")
    labels[values < 0] = UNLABELLED
    return labels


def _measures(values: NDArray[Any], kind: MapKind, scale: float | None) -> NDArray[np.float32]:
    is_coded = values.dtype.kind == "u" and values.dtype.itemsize == 2
    if scale is None and values.dtype.kind != "f" and not is_coded:
        raise ValueError(
            f"it holds {values.dtype.name}, whose unit is unknown; "
            f"save {kind} as floats or in 16 unsigned bits"
        )
    step = scale if scale is not None else _STEPS[kind] if is_coded else 1.0
    if kind != MapKind.FLOW:
        # Dividing gives the float nearest to each millimetre, which decides ties at a threshold.
        measures: NDArray[np.float32] = np.divide(values, 1 / step, dtype=np.float32, order="C")
        unknown = ~np.isfinite(measures)
        if kind == MapKind.DEPTH:
            unknown |= (values <= 0) | (is_coded & (values == np.uint16(65535)))
        else:
            unknown |= values < 0 if values.dtype.kind == "f" else values <= 0
    else:
        measures = values[..., :2].astype(np.float32, order="C")
        unknown = ~(np.abs(measures).max(axis=2) <= _UNKNOWN_FLOW_PX)
        if is_coded:
            measures -= _KITTI_ZERO
            unknown |= (values[..., 2:] == 0).any(axis=2)
        measures *= step
    measures[unknown] = np.nan
    return measures


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}, but a map has 1 to {MAX_PIXELS} pixels")


def _floats(content: bytes, start: int, order: str, shape: tuple[int, int, int]) -> NDArray[Any]:
    height, width, channels = shape
    _check_size(width, height)
    if (found := len(content) - start) < (needed := 4 * height * width * channels):
        raise ValueError(f"it is cut short: {width}x{height} needs {needed} bytes, not {found}")
    return np.frombuffer(content, f"{order}f4", needed // 4, start).reshape(shape)


def _png(content: bytes) -> NDArray[Any]:
    """Through FFmpeg, which gives both a palette's indexes and 16-bit colour."""
    if not content.startswith(b"\x89PNG") or len(content) < 26:
        raise ValueError("it is not a PNG file")
    _check_size(int.from_bytes(content[16:20]), int.from_bytes(content[20:24]))
    decoder = av.CodecContext.create("png", "r")
    decoder.options, decoder.thread_count = {"err_detect": "crccheck+explode"}, 1
    try:
        (frame,) = decoder.decode(av.Packet(content))
    except (av.FFmpegError, ValueError):
        raise ValueError("it is a damaged PNG file") from None
    bits, layout = content[24], frame.format.name
    if layout == "monob":
        return frame.to_ndarray(format="gray") // 255
    if layout not in ("gray", "gray16be", "pal8", "rgb48be"):
        raise ValueError(
            "it is a colour picture, but a map is a PNG with one channel, a palette, "
            "or KITTI's three channels of 16 bits"
        )
    values = frame.to_ndarray()
    if layout == "gray" and bits < 8:  # FFmpeg stretches these to fill a byte
        return values // (255 // ((1 << bits) - 1))
    return values[0] if layout == "pal8" else values


def _pfm(content: bytes) -> NDArray[Any]:
    if not (header := _PFM_HEADER.match(content[:200])):
        raise ValueError("it does not start as a PFM file does: Pf, width, height and scale")
    letter, width, height, sign = header.groups()
    shape = (int(height), int(width), 3 if letter == b"F" else 1)
    return _floats(content, header.end(), "<" if sign == b"-" else ">", shape)[::-1]


def _flo(content: bytes) -> NDArray[Any]:
    if not content.startswith(b"PIEH") or len(content) < 12:
        raise ValueError("it does not start as a .flo file does: PIEH, width and height")
    width, height = np.frombuffer(content, "<i4", 2, 4).tolist()
    return _floats(content, 12, "<", (height, width, 2))


def _npy(content: bytes) -> NDArray[Any]:
    try:
        values: NDArray[Any] = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise ValueError(f"it is not a readable NumPy array: {error!s:.200}") from error
    return values


def _npz(content: bytes) -> NDArray[Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if len(members := archive.infolist()) != 1:
                names = ", ".join(each.filename.removesuffix(".npy") for each in members)
                raise ValueError(f"it holds {len(members)} arrays ({names:.100})")
            if members[0].file_size > MAX_FILE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_FILE_BYTES} bytes")
            if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("only Deflate is taken")  # zipfile bounds no other's output
            with archive.open(members[0]) as member:
                shape = _npy_shape(member)
                if is_small := math.prod(shape) <= MAX_PIXELS * (3 if {2, 3} & {*shape} else 1):
                    member.seek(0)
                    unpacked = member.read(members[0].file_size)
    except Exception as error:  # Each of zip's compressions has errors of its own.
        raise ValueError(f"it is not an archive of one array: {error!s:.200}") from error
    if not is_small:
        raise ValueError(f"its shape is {shape}, but a map has 1 to {MAX_PIXELS} pixels")
    return _npy(unpacked)


def _npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)[0]
    return np.lib.format.read_array_header_2_0(file)[0]


_DECODERS: dict[str, Callable[[bytes], NDArray[Any]]] = {
    ".png": _png,
    ".pfm": _pfm,
    ".flo": _flo,
    ".npy": _npy,
    ".npz": _npz,
}
