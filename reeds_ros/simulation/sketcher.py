"""Draws what the Renderer does, fast enough for real time, but with edges that are not smoothed.

It fills each face with its number, and then looks up all pixels' textures at once.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.simulation.backdrop import HAZE
from reeds_ros.simulation.canvas import clip_polygon
from reeds_ros.simulation.renderer import (
    GROUND_DISTANCE_M,
    Sighting,
    View,
    artwork_of,
    haze_share,
    sunlight,
    view_bounds,
)
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Material, Points
from reeds_ros.simulation.surfaces import Faces, Floats, Surfaces, pick
from reeds_ros.simulation.textures import SIDE

_SUBPIXEL_BITS = 4
_LEVELS = 8
_STRIP_ROWS = 32  # Few enough to stay in the cache between passes.
_SKY, _GROUND = 0xFFFF, 0xFFFE


class Sketchbook:
    """What a scene's cameras share. `atlas` holds each material, at many widths and heights."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        artwork = artwork_of(scene.seed, scene.waves)
        self.backdrop = artwork.backdrop
        patterns = [artwork.textures[material].filtered(0, 0) for material in Material]
        self.atlas = np.vstack([_with_halves(_with_halves(each, 1), 0) for each in patterns])
        self.ground_level = float(artwork.textures[Material.GROUND].filtered(1, 1)[0, 0])
        rows = [(n, f) for n, b in enumerate(scene.bodies) for t in b.shape for f in t.faces]
        self.bodies = np.array([number for number, _ in rows])
        self.materials = np.array([list(Material).index(face.material) for _, face in rows])
        self.sides_m = np.array([face.material.value for _, face in rows])
        self.shifts_m = np.array([face.shift_m for _, face in rows]).T


class Sketcher:
    """For one thread at a time."""

    def __init__(self, book: Sketchbook, camera: Camera) -> None:
        self._book = book
        self._surfaces = Surfaces(book.scene)
        self._size = (camera.width, camera.height)
        self._k = np.reshape(camera.k, (3, 3))
        self._bounds = view_bounds(camera)

    def render(self, time_s: float, world_from_camera: Points) -> View:
        camera_from_world = np.linalg.inv(world_from_camera)
        bounds = np.vstack([self._bounds @ camera_from_world, (0, 0, 1, 1e-4)])
        pixel_from_world = self._k @ camera_from_world[:3]
        wedge = bounds[[0, 2], :3] / np.linalg.norm(bounds[[0, 2], :3], axis=1, keepdims=True)
        faces = self._surfaces.facing(time_s, world_from_camera[:3, 3], wedge, np.inf)
        seen, windows = self._fill(faces, world_from_camera[:3, 3], bounds, pixel_from_world)

        half = self._book.backdrop.draw(time_s, world_from_camera, self._k, self._size)
        light = np.asarray(cv2.resize(half * (1 / 255), self._size), np.float32)
        table = self._table(faces, world_from_camera, windows)
        for top in range(0, len(light), _STRIP_ROWS):
            strip = np.s_[top : top + _STRIP_ROWS]
            self._texture(light[strip], seen[strip], top, table)
        return View(light, self._sightings(faces, seen, windows))

    def _fill(
        self, faces: Faces, eye_m: Points, bounds: Points, pixel_from_world: Points
    ) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
        """Each pixel's face, and each face's lowest and highest pixel (2, faces, 2)."""

        def fixed_point(corners_m: Points) -> NDArray[np.int32]:
            projected = corners_m @ pixel_from_world[:, :3].T + pixel_from_world[:, 3]
            pixels = projected[..., :2] / projected[..., 2:]
            return np.rint(pixels * (1 << _SUBPIXEL_BITS)).astype(np.int32, order="C")

        seen = np.full(self._size[::-1], _SKY, np.uint16)
        for face in self._book.scene.ground:
            if len(clipped_m := clip_polygon(face.corners_m, bounds)) > 2:
                cv2.fillConvexPoly(seen, fixed_point(clipped_m), _GROUND, shift=_SUBPIXEL_BITS)
        corners_m = faces.corners_m.T.astype(np.float64)
        inside = corners_m @ bounds[:, :3].T + bounds[:, 3] >= 0
        turned = np.einsum("in,ni->n", faces.normals, eye_m - corners_m[:, 0]) > 1e-6
        whole, partly = np.asarray(inside.all((1, 2))), np.all(inside.any(1), axis=1)
        polygons = np.zeros((*corners_m.shape[:2], 2), np.int32)
        polygons[whole] = fixed_point(corners_m[whole])
        windows = np.array([polygons.min(1), polygons.max(1)])
        for number in np.flatnonzero(turned & partly)[::-1].tolist():
            polygon = polygons[number]
            if not whole[number]:
                if len(clipped_m := clip_polygon(corners_m[number], bounds)) < 3:
                    continue
                polygon = fixed_point(clipped_m)
                windows[:, number] = polygon.min(0), polygon.max(0)
            cv2.fillConvexPoly(seen, polygon, number, shift=_SUBPIXEL_BITS)
        return seen, windows >> _SUBPIXEL_BITS

    def _table(self, faces: Faces, world_from_camera: Points, windows: NDArray[np.int32]) -> Floats:
        """A column for each face and one for the ground: atlas_from_pixel, a gain and an offset."""
        book, numbers, normals = self._book, faces.numbers, faces.normals.astype(np.float64)
        eye_m = world_from_camera[:3, 3:] - faces.corners_m[:, 0]
        along = faces.corners_m[:, 1] - faces.corners_m[:, 0]
        along /= np.linalg.norm(along, axis=0)
        axes = np.array([along, np.cross(normals, along, axis=0)])
        under_eye_m = (axes * eye_m).sum(1) + book.shifts_m[:, numbers]
        pattern_from_ray = under_eye_m[:, np.newaxis] * normals - (normals * eye_m).sum(0) * axes
        pixel_axes = (world_from_camera[:3, :3] @ np.linalg.inv(self._k)).T
        above, below = pixel_axes @ pattern_from_ray / book.sides_m[numbers], pixel_axes @ normals

        middles_px = np.vstack([windows.mean(0).T, np.ones(len(numbers))])
        depths = np.minimum((below * middles_px).sum(0), -1e-9)
        slopes = above[:, :2] - (above * middles_px).sum(1, keepdims=True) / depths * below[:2]
        steps = SIDE * np.linalg.norm(slopes, axis=1) / -depths
        sizes = SIDE / 2 ** np.ceil(np.log2(np.clip(steps, 1, 2 ** (_LEVELS - 1))))
        origins = 2 * (SIDE - sizes) - 0.5
        origins[1] += 2 * SIDE * book.materials[numbers]
        above = above * sizes[:, np.newaxis] + origins[:, np.newaxis] * below

        to_sun = book.scene.to_sun
        hazes, haze = haze_share(np.hypot(*eye_m[:2])), haze_share(GROUND_DISTANCE_M)
        gains = faces.tones * sunlight(to_sun @ normals) * (1 - hazes)
        gain = sunlight(to_sun[2]) * (1 - haze)
        ground = (*[0] * 8, 1, 0, (book.ground_level * gain + HAZE * haze) / 255)
        columns = np.vstack([*above, below, gains / 255, hazes * (HAZE / 255)])
        return np.column_stack([columns, np.array(ground)]).astype(np.float32)

    def _texture(self, light: Floats, seen: NDArray[np.uint16], top: int, table: Floats) -> None:
        solid = (seen != _SKY).view(np.uint8)
        left, _, width, _ = cv2.boundingRect(solid)
        if not width:
            return
        part = np.s_[:, left : left + width]
        found = pick(table, np.minimum(seen[part], table.shape[1] - 1).astype(np.intp))
        x = np.arange(left, left + width, dtype=np.float32)
        y = np.arange(top, top + len(seen), dtype=np.float32)[:, np.newaxis]
        u, v, w = found[0:9:3] * x + found[1:9:3] * y + found[2:9:3]
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = cv2.remap(
                self._book.atlas, u / w, v / w, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        np.copyto(light[part], levels * found[9] + found[10], where=solid[part].view(np.bool_))

    def _sightings(
        self, faces: Faces, seen: NDArray[np.uint16], windows: NDArray[np.int32]
    ) -> list[Sighting]:
        """A body's faces have numbers in a row."""
        bodies, sightings = self._book.bodies[faces.numbers], []
        for number, first, count in zip(
            *np.unique(bodies, return_index=True, return_counts=True), strict=True
        ):
            if not (body := self._book.scene.bodies[number]).class_name:
                continue
            own = windows[:, first : first + count]
            if not len(drawn := own[:, own.any((0, 2))].reshape(-1, 2)):
                continue
            (left, top), (right, bottom) = np.maximum(
                [drawn.min(0) - 1, drawn.max(0) + 2], 0
            ).tolist()
            part = seen[top:bottom, left:right]
            filled = (part >= first) & (part < first + count)
            if filled.any():
                x, y, width, height = cv2.boundingRect(filled.view(np.uint8))
                sightings.append(Sighting(body, (left + x, top + y, width, height)))
        return sightings


def _with_halves(pattern: cv2.typing.MatLike, axis: int) -> NDArray[np.uint8]:
    """Twice as long: the pattern, then half of it, and so on. The last fills what is left."""
    levels, (down, across) = [pattern], (1, 0.5) if axis else (0.5, 1)
    for _ in range(_LEVELS - 1):
        levels.append(cv2.resize(levels[-1], None, fx=across, fy=down))
    return np.asarray(np.concatenate([*levels, levels[-1]], axis), np.uint8)
