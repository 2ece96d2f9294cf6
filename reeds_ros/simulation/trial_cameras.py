"""The six cameras of a calibration run, with real lenses, and the frames that they keep."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import cv2
import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.settings import Mount
from reeds_ros.geometry import Camera
from reeds_ros.simulation import camera
from reeds_ros.simulation.camera import Viewpoint
from reeds_ros.simulation.optics import Optics
from reeds_ros.simulation.renderer import Renderer, View
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.trial_scene import BOARD, world_from_board
from reeds_ros.simulation.voyage import bow_viewpoints

BOW = ("camera", "stereo", "colour")
AROUND = {
    "port": Mount(xyz_m=(1.3, 0.8, 4.5), rpy_deg=(0, 1, 40)),
    "starboard": Mount(xyz_m=(1.3, -0.8, 4.5), rpy_deg=(0, 1, -40)),
    "astern": Mount(xyz_m=(-3, 0, 4), rpy_deg=(0, 1, 180)),
}
RATE_HZ = 10
DENSE_S = 5  # At first the stereo pair keeps every frame, for algorithms to run on.

_SEEING_EVERY, _BLIND_EVERY = 3, 100
_SEEING_DEG = 20.0
_CORNER_SHARE = 0.7
_WIDER = 0.92  # of the focal length of the picture that a lens bends
_SPOILT_SHARE = 0.04


def viewpoints(names: Collection[str], mono: FrameFormat, seed: int) -> Iterator[Viewpoint]:
    """As drawn. Their lenses distort, and the run's calibration has that right."""
    views = list(bow_viewpoints(BOW, mono, RATE_HZ))
    for name, mount in AROUND.items():
        pose = mount.base_from_device() @ camera.BODY_FROM_OPTICAL
        views.append(Viewpoint(name, camera.lens(name, mono), pose, mono))
    rng = np.random.default_rng([seed, 7])
    for view in views:
        d = rng.uniform((-0.16, 0.05, -1e-3, -1e-3, 0), (-0.08, 0.15, 1e-3, 1e-3, 0))
        if view.name in names:
            lens = replace(view.intrinsics, d=tuple(d.round(6).tolist()))
            yield replace(view, intrinsics=lens, rate_hz=RATE_HZ)


def kept_frames(scene: Scene, view: Viewpoint, seconds: float, dense_s: float) -> list[int]:
    """Few while the camera, as it is drawn, looks away: most of a real run is of no use here."""
    indices = np.arange(view.frames_in(seconds))
    poses = scene.boat.world_from_body(indices / RATE_HZ) @ view.base_from_optical
    to_board_m = world_from_board()[:3, 3] - poses[:, :3, 3]
    cosines = np.einsum("ni,ni->n", poses[:, :3, 2], to_board_m)
    is_seeing = cosines > np.cos(np.radians(_SEEING_DEG)) * np.linalg.norm(to_board_m, axis=1)
    is_kept = indices % np.where(is_seeing, _SEEING_EVERY, _BLIND_EVERY) == 0
    is_kept |= (indices < dense_s * RATE_HZ) & (view.name in BOW[:2])
    return list(map(int, indices[is_kept]))


class LensRenderer:
    """After the dense start, a few frames are spoilt: smeared, or taken at the wrong moment."""

    def __init__(self, scene: Scene, view: Viewpoint, *, with_board: bool) -> None:
        self._scene, self._view, self._with_board = scene, view, with_board
        lens = view.intrinsics
        focal_px = lens.k[0] * _WIDER, lens.k[4] * _WIDER
        centre_px = lens.k[2], lens.k[5]
        pinhole = Camera.pinhole("", (lens.width, lens.height), focal_px, centre_px)
        self._renderer = Renderer(scene, pinhole)
        self._optics = Optics(lens, _CORNER_SHARE)
        self._bend = self._optics.bender(pinhole)

    def render(self, time_s: float, world_from_camera: Points) -> View:
        luck = np.random.default_rng([self._scene.seed, 8, round(time_s * 1e3)]).random()
        is_spoilt = luck < _SPOILT_SHARE and time_s > DENSE_S
        if is_spoilt and luck < _SPOILT_SHARE / 2:
            late = self._scene.boat.world_from_body(time_s + 0.5 / RATE_HZ)
            world_from_camera = late @ self._view.base_from_optical
        light = self._bend(self._renderer.render(time_s, world_from_camera).light)
        if self._with_board:
            pose = np.asarray(np.linalg.solve(world_from_camera, world_from_board()), np.float64)
            self._optics.paint(light, BOARD, pose)
        if is_spoilt and luck >= _SPOILT_SHARE / 2:
            cv2.blur(light, (light.shape[1] // 200, 1), dst=light, anchor=(0, 0))
        light *= self._optics.vignette
        return View(light, [])
