"""What a pinhole camera sees of the scene at one instant."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from reeds_ros.geometry import Camera
from reeds_ros.simulation.backdrop import HAZE, Backdrop
from reeds_ros.simulation.canvas import OPEN, Canvas, clip_polygon
from reeds_ros.simulation.scene import Body, Scene, WaveTrain
from reeds_ros.simulation.shapes import Face, Points
from reeds_ros.simulation.textures import Image, paint_materials

GROUND_DISTANCE_M = 300.0  # For its haze.
_NEAR_M = 0.2
_HAZE_DISTANCE_M = 1800.0


@dataclass(frozen=True)
class Sighting:
    """The box round the pixels that are at least half filled by a labelled body."""

    body: Body
    xywh_px: tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class View:
    """`light` is the noise-free picture, from 0 to 1. The thread's next render overwrites it."""

    light: Image
    sightings: list[Sighting]


@dataclass(frozen=True, eq=False)
class _Placement:
    """The camera, the sun and the planes that bound the view, in one body's frame."""

    pixel_from_body: Points
    camera_m: Points
    to_sun: Points
    bounds: Points
    haze: float


class Artwork:
    """A scene's textures, sky and water."""

    def __init__(self, seed: int, waves: tuple[WaveTrain, ...]) -> None:
        rng = np.random.default_rng([seed, 1])
        self.textures = paint_materials(rng)
        self.backdrop = Backdrop(waves, rng)


# It is slow to make, so a scene's cameras share it.
artwork_of = lru_cache(maxsize=2)(Artwork)


class Renderer:
    """May be called from several threads at once."""

    def __init__(self, scene: Scene, camera: Camera) -> None:
        self._scene = scene
        self._thread = threading.local()
        self._size = (camera.width, camera.height)
        self._k = np.reshape(camera.k, (3, 3))
        self._artwork = artwork_of(scene.seed, scene.waves)
        self._radii_m = np.array([body.radius_m for body in scene.bodies])
        self._bounds = view_bounds(camera)

    def render(self, time_s: float, world_from_camera: Points) -> View:
        if not hasattr(self._thread, "canvas"):
            self._thread.canvas = Canvas(self._size)
        canvas: Canvas = self._thread.canvas
        canvas.clear()
        camera_from_world = np.asarray(np.linalg.inv(world_from_camera), np.float64)
        sightings = []
        for body, distance_m in self._near_to_far(time_s, world_from_camera):
            placement = self._place(
                camera_from_world, body.motion.world_from_body(time_s), distance_m
            )
            if sighting := self._paint_body(canvas, body, placement):
                sightings.append(sighting)
        placement = self._place(camera_from_world, np.eye(4), GROUND_DISTANCE_M)
        for face in self._scene.ground:
            self._paint_face(canvas, face, placement)

        backdrop = self._artwork.backdrop.draw(time_s, world_from_camera, self._k, self._size)
        return View(canvas.finish(backdrop), sightings)

    def _near_to_far(
        self, time_s: float, world_from_camera: Points
    ) -> Iterator[tuple[Body, float]]:
        """Disjoint cylinders hide each other in the order of the lengths of their tangents."""
        bodies = self._scene.bodies
        offsets_m = np.array([body.motion.position_m(time_s) for body in bodies])
        offsets_m -= world_from_camera[:3, 3]
        distances_m = np.hypot(offsets_m[:, 0], offsets_m[:, 1])
        sides = self._bounds[[0, 2], :3] @ world_from_camera[:3, :3].T
        sides /= np.linalg.norm(sides, axis=1, keepdims=True)
        # No body is more than five radii tall, so this much of it can lean into view.
        reach_m = self._radii_m * (1 + 5 * np.abs(sides[:, 2]).max())
        in_view = (offsets_m @ sides.T).min(1) > -reach_m
        for index in np.argsort(distances_m**2 - self._radii_m**2):
            if in_view[index]:
                yield bodies[index], float(distances_m[index])

    def _place(
        self, camera_from_world: Points, world_from_body: Points, distance_m: float
    ) -> _Placement:
        camera_from_body = camera_from_world @ world_from_body
        above_water = world_from_body[2] + (0, 0, 0, 1e-9)
        return _Placement(
            pixel_from_body=self._k @ camera_from_body[:3],
            camera_m=-camera_from_body[:3, 3] @ camera_from_body[:3, :3],
            to_sun=self._scene.to_sun @ world_from_body[:3, :3],
            bounds=np.vstack([self._bounds @ camera_from_body, above_water]),
            haze=float(haze_share(distance_m)),
        )

    def _paint_body(self, canvas: Canvas, body: Body, placement: _Placement) -> Sighting | None:
        projected = _project(body.corners_m, placement)
        if projected[:, 2].min() > _NEAR_M:
            window = canvas.open_window(projected[:, :2] / projected[:, 2:])
        else:
            window = np.s_[0 : self._size[1], 0 : self._size[0]]
        if window is None:
            return None
        open_before = canvas.open[window].copy() if body.class_name else None
        eye_m = placement.camera_m[2]
        for tier in sorted(body.shape, key=lambda t: max(t.bottom_m - eye_m, eye_m - t.top_m)):
            for face in tier.faces:
                self._paint_face(canvas, face, placement)
        if open_before is None:
            return None
        filled = open_before - canvas.open[window] > OPEN // 2
        x, y, width, height = cv2.boundingRect(filled.view(np.uint8))
        xywh_px = (window[1].start + x, window[0].start + y, width, height)
        return Sighting(body, xywh_px) if width else None

    def _paint_face(self, canvas: Canvas, face: Face, placement: _Placement) -> None:
        if face.normal @ (placement.camera_m - face.corners_m[0]) < 1e-6:
            return
        corners_m = clip_polygon(face.corners_m, placement.bounds)
        if len(corners_m) < 3:
            return
        projected = _project(corners_m, placement)
        side_m = face.material.value
        pixel_from_pattern = placement.pixel_from_body @ face.body_from_pattern
        lit = float(sunlight(face.normal @ placement.to_sun))
        canvas.paint(
            projected[:, :2] / projected[:, 2:],
            self._artwork.textures[face.material],
            np.asarray(cv2.invert(pixel_from_pattern * (side_m, side_m, 1))[1], np.float64),
            gain=face.tone * lit * (1 - placement.haze),
            offset=HAZE * placement.haze,
        )


def view_bounds(camera: Camera) -> Points:
    """(5, 4): the planes round the view, facing inward: left, top, right, bottom and near."""
    margin = 4
    sides = [(1, 0, margin), (0, 1, margin), (-1, 0, camera.width + margin)]
    sides += [(0, -1, camera.height + margin), (0, 0, 1)]
    return np.column_stack([np.array(sides) @ np.reshape(camera.k, (3, 3)), [0, 0, 0, 0, -_NEAR_M]])


def sunlight(cosine: float | Points) -> float | Points:
    """What scales the pattern of a face that is turned so far to the sun."""
    return 0.72 + 0.33 * np.maximum(cosine, -0.2)


def haze_share(distance_m: float | Points) -> float | Points:
    return 1 - np.exp(-distance_m / _HAZE_DISTANCE_M)


def _project(points_m: Points, placement: _Placement) -> Points:
    return points_m @ placement.pixel_from_body[:, :3].T + placement.pixel_from_body[:, 3]
