"""A surface that grows on disk, since a long voyage's is larger than memory."""

from pathlib import Path

import numpy as np

from reeds_ros.geometry.voxels import Points, VoxelFilter, voxel_keys

_TILE_VOXELS = 512


class TiledSurface:
    """The first point of each voxel. Only the tiles of the latest points are remembered."""

    def __init__(self, folder: Path, voxel_m: float) -> None:
        folder.mkdir()
        self._folder, self._voxel_m = folder, voxel_m
        self._open: dict[int, VoxelFilter] = {}

    def add(self, points_m: Points) -> None:
        tiles = voxel_keys(points_m, _TILE_VOXELS * self._voxel_m)
        self._open = {tile: self._filter(tile) for tile in np.unique(tiles).tolist()}
        for tile, voxels in self._open.items():
            with (self._folder / str(tile)).open("ab") as file:
                file.write(voxels.new(points_m[tiles == tile]).tobytes())

    def finish(self) -> Points:
        """Mapped from a file in the folder."""
        tiles, whole = sorted(self._folder.iterdir()), self._folder / "whole"
        if not tiles:
            return np.zeros((0, 3))
        with whole.open("wb") as file:
            for tile in tiles:
                file.write(tile.read_bytes())
                tile.unlink()
        return np.memmap(whole, np.float64, "r").reshape(-1, 3)

    def _filter(self, tile: int) -> VoxelFilter:
        if tile in self._open:
            return self._open[tile]
        voxels = VoxelFilter(self._voxel_m)
        if (path := self._folder / str(tile)).exists():
            voxels.new(np.fromfile(path).reshape(-1, 3))
        return voxels
