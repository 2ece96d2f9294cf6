"""A second way to see the simulated scene, which shares no code with the renderer."""

import numpy as np


class RayCaster:
    def __init__(self, scene, time_s, world_from_camera, k):
        self._eye = world_from_camera[:3, 3]
        self._ray_from_pixel = world_from_camera[:3, :3] @ np.linalg.inv(k)
        self._bodies = []
        for number, body in enumerate(scene.bodies):
            pose = body.motion.world_from_body(time_s)
            faces = (face for tier in body.shape for face in tier.faces)
            polygons = [face.corners_m @ pose[:3, :3].T + pose[:3, 3] for face in faces]
            points = np.vstack(polygons) - self._eye
            axis = _unit(points.mean(0))
            self._bodies.append((number, polygons, axis, np.arccos((_unit(points) @ axis).min())))

    def cast(self, pixels):
        """For each pixel (N, 2): the number of the first body hit, and of its face, or -1."""
        rays = _unit(np.column_stack([pixels, np.ones(len(pixels))]) @ self._ray_from_pixel.T)
        return self.trace(rays)[1:]

    def trace(self, rays):
        """For unit rays in the world: the distance to a body or the water, then as `cast`."""
        middle = _unit(rays.mean(0))
        spread = np.arccos((rays @ middle).min())
        nearest = np.where(rays[:, 2] < 0, -self._eye[2] / rays[:, 2], np.inf)
        bodies, faces = np.full((2, len(rays)), -1)
        for number, polygons, axis, half_angle in self._bodies:
            if np.arccos(axis @ middle) > spread + half_angle:
                continue
            close = np.flatnonzero(rays @ axis >= np.cos(half_angle))
            for face_number, corners in enumerate(polygons if len(close) else ()):
                distances = _distances(corners, self._eye, rays[close])
                nearer = distances < nearest[close]
                nearest[close[nearer]] = distances[nearer]
                bodies[close[nearer]], faces[close[nearer]] = number, face_number
        return nearest, bodies, faces


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _distances(corners, eye, rays):
    edges = np.roll(corners, -1, axis=0) - corners
    normal = np.cross(edges[0], edges[1])
    distances = (corners[0] - eye) @ normal / (rays @ normal)
    inward = np.cross(normal, edges)
    inside = (eye + distances[:, None] * rays) @ inward.T >= (inward * corners).sum(1)
    return np.where(inside.all(1) & (distances > 0), distances, np.inf)
