"""A map as a file: one NumPy array, compressed with zstd, which has a checksum of its own."""

import io
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.truth.records import POINT_FLOW, MapKind, MapTruth

MAPS_FOLDER = "maps"
MAX_MAP_BYTES = 1 << 30

# The dtype, and the axes that follow those of the picture or of the points.
_LAYOUTS: dict[MapKind, tuple[np.dtype[Any], int, tuple[int, ...]]] = {
    MapKind.DEPTH: (np.dtype(np.float32), 2, ()),
    MapKind.DISPARITY: (np.dtype(np.float32), 2, ()),
    MapKind.FLOW: (np.dtype(np.float32), 2, (2,)),
    MapKind.CLASSES: (np.dtype(np.uint16), 2, ()),
    MapKind.INSTANCES: (np.dtype(np.uint16), 2, ()),
    MapKind.SCENE_FLOW: (POINT_FLOW, 1, ()),
}


@dataclass(frozen=True)
class StoredMaps:
    """A MapTruth's `load`, for maps that are files in one folder."""

    folder: Path
    kind: MapKind

    def __call__(self, index: int) -> NDArray[Any]:
        return read_map(self.path(index), self.kind)

    def path(self, index: int) -> Path:
        return self.folder / f"{index:06}.npy.zst"

    def fill(self, truth: MapTruth) -> None:
        """Maps that are files already are linked: a long run has gigabytes, and none changes."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for index in range(len(truth.stamps_ns)):
            if isinstance(truth.load, StoredMaps) and truth.load.kind == self.kind:
                _link(truth.load.path(index), self.path(index))
            else:
                write_map(self.path(index), self.kind, truth.load(index))


def _link(source: Path, target: Path) -> None:
    if not source.is_file():
        raise DataError(source, "the map is missing")
    try:
        target.hardlink_to(source)
    except OSError:  # another disk, or one without links
        shutil.copyfile(source, target)


def write_map(path: Path, kind: MapKind, values: NDArray[Any]) -> None:
    _check(path, kind, values)
    content = io.BytesIO()
    np.save(content, np.ascontiguousarray(values), allow_pickle=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(zstandard.ZstdCompressor(1, write_checksum=True).compress(content.getbuffer()))


def read_map(path: Path, kind: MapKind) -> NDArray[Any]:
    try:
        packed = path.read_bytes()
        if zstandard.frame_content_size(packed) > MAX_MAP_BYTES:
            raise ValueError(f"it unpacks to over {MAX_MAP_BYTES} bytes")
        content = zstandard.decompress(packed, max_output_size=MAX_MAP_BYTES)
        values: NDArray[Any] = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise DataError(path, f"it is not a readable map: {error}") from error
    _check(path, kind, values)
    return values


def _check(path: Path, kind: MapKind, values: NDArray[Any]) -> None:
    dtype, axes, rest = _LAYOUTS[kind]
    if values.dtype != dtype or values.ndim < axes or values.shape[axes:] != rest:
        raise DataError(
            path,
            f"a map of {kind} has {axes + len(rest)} axes of {dtype}, "
            f"not {values.shape} of {values.dtype}",
        )
