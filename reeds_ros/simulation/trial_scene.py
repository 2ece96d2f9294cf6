"""The place of a calibration run: a checkerboard on a post, and a boat that circles before it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.simulation import earth, shapes
from reeds_ros.simulation.motion import Course, Eights, Site, Swing
from reeds_ros.simulation.optics import BRIGHT, DARK, Checkerboard
from reeds_ros.simulation.scene import CHANNEL_RADIUS_M, Body, Scene, build_scene, swell
from reeds_ros.simulation.shapes import Points

BOARD = Checkerboard(16, 6, 0.15)
_BOARD_M = np.array([CHANNEL_RADIUS_M + 20, 0.0, 3.8])
_DECOY_M = 4.0  # to the side of the board: a plain sign
_LAP_S = 40.0
_CLEAR_M = 20.0
_SURVEY_M, _SURVEY_DEG = 0.005, 0.5


@dataclass(frozen=True)
class Survey:
    """What the crew measures, with their errors: the board's middle, and the way that it faces."""

    place: tuple[float, float, float]
    heading_deg: float


def survey(seed: int) -> Survey:
    rng = np.random.default_rng([seed, 6])
    place = earth.geodetic(_BOARD_M + rng.normal(0, _SURVEY_M, (1, 3)))[0]
    return Survey(tuple(place.tolist()), 270 + rng.normal(0, _SURVEY_DEG))


def world_from_board() -> Points:
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xz", [90, -90], degrees=True).as_matrix()
    pose[:3, 3] = _BOARD_M
    return pose


def build_trial_scene(seed: int, swell_share: float, *, with_board: bool) -> Scene:
    """The voyages' shore. Vessels lie at anchor behind the board, and pass on the far side."""
    scene, rng = build_scene(seed), np.random.default_rng([seed, 5])
    boat = Eights(
        CHANNEL_RADIUS_M,
        start_rad=0.0,
        yaw_rad=rng.uniform(0, math.tau),
        heave_m=swell(rng, 0.2 * swell_share, 3.1),
        roll_rad=swell(rng, math.radians(6) * swell_share, 4.3),
        pitch_rad=swell(rng, math.radians(2.5) * swell_share, 2.9),
        along_m=Swing(13.0, _LAP_S),
        across_m=Swing(6.0, _LAP_S / 2),
        veer_rad_s=math.radians(1.5),
    )
    bodies = [kept for body in scene.bodies if (kept := _out_of_the_way(body))]
    east_m, north_m, up_m = _BOARD_M
    plain = shapes.sign(rng, np.full((1, 2), BRIGHT), 0.8, up_m)
    bodies.append(Body(plain, Site(east_m, north_m + _DECOY_M, -math.pi / 2)))
    if with_board:
        tones = np.where(np.indices((BOARD.rows, BOARD.columns)).sum(axis=0) % 2, BRIGHT, DARK)
        board = shapes.sign(rng, tones, BOARD.square_m, up_m)
        bodies.append(Body(board, Site(east_m, north_m, -math.pi / 2)))
    return replace(scene, boat=boat, bodies=tuple(bodies))


def _out_of_the_way(body: Body) -> Body | None:
    if not isinstance(course := body.motion, Course):
        return body
    if course.speed_m_s or math.dist(course.position_m(0.0)[:2], _BOARD_M[:2]) < _CLEAR_M:
        return None
    if course.radius_m > CHANNEL_RADIUS_M:
        return body
    return replace(body, motion=replace(course, speed_m_s=3.0, yaw_rad=0.0))
