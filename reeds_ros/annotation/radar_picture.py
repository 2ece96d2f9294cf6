"""What the radars saw around one time, as a map with north up."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.annotation.pictures import Picture, Window
from reeds_ros.annotation.recording import MS, Recording
from reeds_ros.geometry.interpolation import covers
from reeds_ros.log.placed_sweeps import Mount

_HALF_TURN_MS = 1300
_BEARINGS = 2048
# Dim enough for boxes to show over it.
_COLOURS = np.outer(np.linspace(0, 1, 256), (190, 130, 40)).astype(np.uint8)[:, None]
_Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Scan:
    """For each of _BEARINGS from the west anticlockwise, the spoke that is nearest in time."""

    echoes: Picture
    east_m: _Singles
    north_m: _Singles
    range_m: _Singles


def scans_at(recording: Recording, time_ms: int) -> list[Scan]:
    return [scan for mount in recording.radars for scan in _scan(recording, mount, time_ms)]


def radar_picture(scans: list[Scan], window: Window) -> Picture:
    east_m = window.left + (np.arange(window.width_px) + 0.5) / window.scale
    north_m = -window.top - (np.arange(window.height_px)[:, None] + 0.5) / window.scale
    east_m, north_m = east_m.astype(np.float32), north_m.astype(np.float32)
    strengths = np.zeros((window.height_px, window.width_px), np.uint8)
    for scan in scans:
        # The boat moves during a turn, so a pixel's spoke is sought again from the first guess's.
        spokes = _bearings(east_m - np.median(scan.east_m), north_m - np.median(scan.north_m))
        spokes = _bearings(east_m - scan.east_m[spokes], north_m - scan.north_m[spokes])
        away_m = np.hypot(east_m - scan.east_m[spokes], north_m - scan.north_m[spokes])
        count = scan.echoes.shape[1]
        samples = (away_m / scan.range_m[spokes] * count).clip(max=count).astype(np.intp)
        # A small echo must not fall between two pixels.
        reach = int(np.clip(count / scan.range_m.max() / window.scale, 1, 64))
        echoes = np.pad(cv2.dilate(scan.echoes, np.ones((1, reach))), ((0, 0), (0, 1)))
        strengths = np.maximum(strengths, echoes[spokes, samples])
    return np.asarray(cv2.applyColorMap(strengths, _COLOURS), np.uint8)


def _bearings(east: NDArray[np.floating], north: NDArray[np.floating]) -> NDArray[np.intp]:
    turns = np.arctan2(north, east) / (2 * np.pi) + 0.5
    return np.asarray(turns * _BEARINGS, np.intp) % _BEARINGS


def _scan(recording: Recording, mount: Mount, time_ms: int) -> Iterator[Scan]:
    own_ns, half_ns = time_ms * MS - mount.offset_ns, _HALF_TURN_MS * MS
    if not (
        turns := list(recording.run.turns(mount.topic, own_ns - 3 * half_ns, own_ns + half_ns))
    ):
        return
    turns = [each for each in turns if each[1].shape[1] == turns[-1][1].shape[1]]
    stamps_ns = np.concatenate([t.stamp_ns + (1e9 * t.time_s).astype(np.int64) for t, _ in turns])
    is_posed = covers(mount.poses.trajectory, stamps_ns + mount.offset_ns)
    kept = np.flatnonzero(is_posed & (np.abs(stamps_ns - own_ns) <= 2 * half_ns))
    kept = kept[np.argsort(np.abs(stamps_ns[kept] - own_ns))]
    if not len(kept) or (poses := mount.world_from_sensor(stamps_ns[kept])) is None:
        return
    azimuths_rad = np.concatenate([turn.azimuth_rad for turn, _ in turns])[kept, None]
    ways = poses[:, :2, 0] * np.cos(azimuths_rad) + poses[:, :2, 1] * np.sin(azimuths_rad)
    # A spoke also fills the bearings beside its own, since a turning boat spreads them.
    near = (_bearings(*ways.T)[:, None] + np.array([0, -1, 1, -2, 2])) % _BEARINGS
    bearings, places = np.unique(near, return_index=True)
    chosen = np.zeros(_BEARINGS, np.intp)
    chosen[bearings] = places // near.shape[1]
    echoes = np.zeros((_BEARINGS, turns[0][1].shape[1]), np.uint8)
    echoes[bearings] = np.concatenate([each for _, each in turns])[kept[chosen[bearings]]]
    echoes *= 255 // max(1, int(echoes.max()))  # A Halo has only 16 levels.
    ranges_m = np.concatenate([turn.range_m for turn, _ in turns])[kept[chosen]].clip(min=1)
    east_m, north_m = poses[chosen, :2, 3].T.astype(np.float32)
    yield Scan(echoes, east_m, north_m, ranges_m)
