"""What the sensors saw of the scene: which vessels at what times, and what of all that is fixed."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.voxels import VoxelFilter
from reeds_ros.simulation.camera import Viewpoint
from reeds_ros.simulation.logbook import CLASS_IDS, LABELLED_BY
from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.scene import Body, Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.sight import look
from reeds_ros.simulation.surfaces import Floats, Numbers
from reeds_ros.truth.records import BOX_3D, Box3DTruth, SurfaceTruth

VOXEL_M = 0.2
CAMERA_RANGE_M = 260.0  # About as far as the lidar sees.
# What the surface takes on disk, rounded up: at first, and once it holds the whole scene.
BYTES_PER_S = 10_000_000
MAX_BYTES = 400_000_000

_GLANCE_S = 0.5


class Lookout:
    """Notes when one sensor saw each vessel. Its view comes round once in `period_s`."""

    def __init__(self, scene: Scene, period_s: float, surface: "Surface | None" = None) -> None:
        self._is_vessel = np.array([bool(body.class_name) for body in scene.bodies])
        self._bodies = scene.bodies
        self._period_s = period_s
        self._surface = surface
        self._times_s = defaultdict[Body, list[float]](list)

    def witness(self, times_s: Points, bodies: Numbers, points_m: Floats) -> None:
        afloat = self._is_vessel[bodies]
        numbers, hits = np.unique(bodies[afloat], return_inverse=True)
        middles_s = np.bincount(hits, times_s[afloat]) / np.bincount(hits)
        for number, time_s in zip(numbers.tolist(), middles_s.tolist(), strict=True):
            self._times_s[self._bodies[number]].append(time_s)
        if self._surface:
            self._surface.add(points_m[:, ~afloat].T.astype(np.float64))

    def saw(self, vessel: Body, times_s: Points, end_s: float) -> NDArray[np.bool_]:
        """Whether it saw the vessel in the turn that starts at each time, or in the last turn."""
        seen_s = np.sort(self._times_s[vessel])
        starts_s = np.minimum(times_s, end_s - self._period_s)
        return seen_s.searchsorted(starts_s) < seen_s.searchsorted(starts_s + self._period_s)


class Surface:
    """The first point that was seen in each voxel, so it cannot outgrow the scene."""

    def __init__(self) -> None:
        self._voxels = VoxelFilter(VOXEL_M)
        self._points_m = [np.empty((0, 3))]

    def add(self, points_m: Points) -> None:
        if len(new_m := self._voxels.new(points_m)):
            self._points_m.append(new_m)

    def add_view(self, scene: Scene, viewpoint: Viewpoint, frames: int) -> None:
        """Looks twice a second and at the last frame, with pixels under a voxel wide."""
        camera = viewpoint.intrinsics
        scale = min(1.0, 1.25 * CAMERA_RANGE_M / VOXEL_M / camera.k[0])
        size = int(camera.width * scale), int(camera.height * scale)
        camera = camera.resampled(size, (0.0, 0.0), scale)
        is_fixed = np.array([not body.class_name for body in scene.bodies])
        for index in sorted({*range(0, frames, round(_GLANCE_S * viewpoint.rate_hz)), frames - 1}):
            time_s = viewpoint.time_ns(index) / 1e9
            pose = scene.boat.world_from_body(time_s) @ viewpoint.base_from_optical
            sight = look(scene, camera, time_s, pose)
            pixels = np.flatnonzero((sight.owners >= 0) & (sight.per_m > 1 / CAMERA_RANGE_M))
            pixels = pixels[is_fixed[sight.owners.take(pixels)]]
            points = sight.world_from_pixel @ sight.homogeneous(pixels)
            self.add((points[:3] / points[3]).T)

    def truth(self) -> SurfaceTruth | None:
        points_m = np.concatenate(self._points_m)
        return SurfaceTruth(points_m, LABELLED_BY) if len(points_m) else None


def boxes_3d(
    scene: Scene,
    start_ns: int,
    stamps_ns: NDArray[np.int64],
    is_seen: Callable[[Body], NDArray[np.bool_]],
) -> Box3DTruth:
    """Of every vessel at every stamp. `is_seen` says at which of them a sensor saw a vessel."""
    vessels = [body for body in scene.bodies if body.class_name]
    boxes = np.zeros((len(stamps_ns), len(vessels)), BOX_3D)
    boxes["stamp_ns"] = stamps_ns[:, np.newaxis]
    for own, vessel in zip(boxes.T, vessels, strict=True):
        assert isinstance(vessel.motion, Course)
        poses = vessel.motion.world_from_body((stamps_ns - start_ns) / 1e9)
        low_m, high_m = _above_water(vessel)
        own["class_id"], own["track_id"] = CLASS_IDS[str(vessel.class_name)], scene.track_id(vessel)
        own["centre_m"] = poses[:, :3] @ np.append((low_m + high_m) / 2, 1)
        own["size_m"] = high_m - low_m
        own["yaw_rad"] = np.arctan2(poses[:, 1, 0], poses[:, 0, 0])
        own["ignored"] = ~is_seen(vessel)
    names = {number: name for name, number in CLASS_IDS.items()}
    return Box3DTruth(names, stamps_ns, boxes.ravel(), LABELLED_BY)


def _above_water(vessel: Body) -> tuple[Points, Points]:
    """The corners of its box, in its own frame."""
    return vessel.corners_m.min(0) * (1, 1, 0), vessel.corners_m.max(0)
