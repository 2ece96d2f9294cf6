"""Makes a track good to millimetres, by fitting all its poses and the shore's planes together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import solve
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.motion import Motion, Track
from reeds_ros.calibration.antennas.patches import Patches, Sweep, moved
from reeds_ros.calibration.antennas.tracking import likeness, slopes_of
from reeds_ros.calibration.increments import Floats

_Numbers = NDArray[np.intp]

_PLANE_M = 4.0
_MOST_PLANES = 4000
_LEAST_SIGHTINGS = 8
_PATCH_WIDTH_M = 0.5
_LEAST_SCATTER_M = 0.001
_STEPS = 2
# How far a step may take a pose that nothing holds: also all of them together.
_LOOSE = np.repeat([0.3, 0.01], 3)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """`scatter_m` is the median distance of a patch from its plane."""

    track: Track
    planes: int
    scatter_m: float


def adjust(sweeps: Sequence[Sweep], track: Track, motion: Motion) -> Adjusted | None:
    """`motion` passes through the track, and straightens each sweep. None if no plane stays put."""
    patches = np.concatenate([sweep.patches for sweep in sweeps])
    owners = np.repeat(np.arange(len(sweeps)), [len(sweep.patches) for sweep in sweeps])
    patches = moved(patches, *motion.at(patches["time_s"]))
    kept, planes = _planes_of(patches)
    if not len(kept):
        return None
    patches, owners = patches[kept], owners[kept]
    for _ in range(_STEPS):
        normals, off_m, weights = _fitted(patches, planes)
        slopes = slopes_of(patches["centre_m"] - track.positions_m[owners], normals[planes])
        steps, variances = _steps(slopes, off_m, weights, owners, planes, len(sweeps))
        turns, positions_m = Rotation.from_rotvec(steps[:, 3:]), track.positions_m + steps[:, :3]
        shifts_m = positions_m - turns.apply(track.positions_m)
        patches = moved(patches, turns[owners], shifts_m[owners])
        track = Track(track.times_s, turns * track.turns, positions_m, variances)
    return Adjusted(track, len(normals), float(np.median(np.abs(off_m))))


def _planes_of(patches: Patches) -> tuple[_Numbers, _Numbers]:
    """The patches that belong to a plane which is often seen, and the number of each one's."""
    features = likeness(patches)
    # Off the grid's lines, on which level and upright normals would lie.
    keys = np.floor(features / _PLANE_M + 0.5).astype(np.int64) @ (1 << 10 * np.arange(6))
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    often = np.argsort(-counts, kind="stable")[:_MOST_PLANES]
    seeds = features[firsts[often[counts[often] >= _LEAST_SIGHTINGS]]]
    # By the nearest seed, since a cell's side that runs along a wall would sort its noise.
    nearest = np.asarray(KDTree(seeds).query(features, distance_upper_bound=_PLANE_M)[1])
    kept = np.flatnonzero(
        (nearest < len(seeds)) & (np.bincount(nearest)[nearest] >= _LEAST_SIGHTINGS)
    )
    return kept, np.unique(nearest[kept], return_inverse=True)[1]


def _fitted(patches: Patches, planes: _Numbers) -> tuple[Floats, Floats, Floats]:
    """Each plane's normal, and each patch's distance from its plane and weight.

    A plane weighs by its own scatter, so one on a vessel, never quite still, counts for little.
    """
    members = sparse.csr_array((np.ones(len(planes)), (planes, np.arange(len(planes)))))
    centres_m, own = np.ascontiguousarray(patches["centre_m"]), patches["normal"]
    widths = _PATCH_WIDTH_M**2 * (np.eye(3) - own[:, :, None] * own[:, None])
    trust, counts = np.ones(len(planes)), np.bincount(planes)
    for turn in range(6):
        middles_m = members @ (centres_m * (trust / np.bincount(planes, trust)[planes])[:, None])
        arms_m = centres_m - np.asarray(middles_m)[planes]
        if turn % 3 == 0:
            spreads = (arms_m[:, :, None] * arms_m[:, None] + widths).reshape(-1, 9)
            scatter = (members @ (spreads * trust[:, None])).reshape(-1, 3, 3)
            normals = np.linalg.eigh(scatter)[1][:, :, 0]
        off_m = np.einsum("ni,ni->n", arms_m, normals[planes])
        usual_m2 = max(float(np.median(off_m**2)), _LEAST_SCATTER_M**2)
        # Student's t with three degrees of freedom. No plane is far better than the usual one.
        scatter_m2 = (members @ (trust * off_m**2) / counts + usual_m2)[planes]
        trust = 4 / (3 + off_m**2 / scatter_m2)
    return normals, off_m, trust / scatter_m2


def _steps(
    slopes: Floats, off_m: Floats, weights: Floats, owners: _Numbers, planes: _Numbers, count: int
) -> tuple[Floats, Floats]:
    """Each pose's step and variances (N, 6). The planes' distances are eliminated, after Schur."""
    rows, columns = np.repeat(np.arange(len(owners)), 6), 6 * owners[:, None] + np.arange(6)
    design = sparse.csr_array((slopes.ravel(), (rows, columns.ravel())), (len(owners), 6 * count))
    weighted = sparse.csr_array(design * weights[:, None])
    own = (design.T @ weighted).toarray() + np.diag(np.tile(_LOOSE**-2, count))
    shares = np.bincount(planes, weights)[planes] ** -0.5
    members = sparse.csr_array((shares, (planes, np.arange(len(planes)))))
    shared = (members @ weighted).toarray()
    pull = weighted.T @ off_m - shared.T @ (members @ (weights * off_m))
    steps = solve(own - shared.T @ shared, -pull, assume_a="pos")
    blocks = own.reshape(count, 6, count, 6)[np.arange(count), :, np.arange(count)]
    return steps.reshape(count, 6), np.einsum("nii->ni", np.linalg.inv(blocks))
