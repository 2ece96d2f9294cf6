import math

import numpy as np
import pytest
from ray_casting import RayCaster

from reeds_ros.drivers.settings import Mount
from reeds_ros.simulation.scanner import Head, Scanner
from reeds_ros.simulation.scene import build_scene


@pytest.mark.parametrize(
    ("start_s", "rpy_deg", "step_s"),
    [(1.0, (0, 0, 0), 6e-5), (31.0, (5, 15, 120), 6e-5), (3600.0, (180, 0, 0), 2e-4)],
)
def test_each_beam_hits_what_a_plain_ray_caster_hits_at_that_time(start_s, rpy_deg, step_s):
    scene, mount = build_scene(3), Mount(xyz_m=(1, 0, 4), rpy_deg=rpy_deg).base_from_device()
    elevations, ahead = np.radians(np.linspace(-20, 20, 200)), np.radians([-6.3, 0, 2.7, 6.3] * 50)
    head = Head(math.radians(0.2), step_s, elevations, ahead, np.zeros(200))
    azimuths = head.step_rad * np.arange(700)
    echoes = Scanner(scene, mount, head).scan(start_s, azimuths, math.inf)
    agreeing, solids = [], 0
    for firing in (0, 200, 450, 699):
        time_s = start_s + firing * step_s
        pose = scene.boat.world_from_body(time_s) @ mount
        level = np.cos(elevations) * np.exp(-1j * (azimuths[firing] + ahead))
        rays = np.column_stack([level.real, level.imag, np.sin(elevations)]) @ pose[:3, :3].T
        ranges_m, solid = RayCaster(scene, time_s, pose, np.eye(3)).trace(rays)[::2]
        solid = solid >= 0
        solids += solid.sum()
        agreeing += list(
            np.isclose(echoes.range_m[:, firing], ranges_m, rtol=1e-4, atol=0.02)
            & (solid == (echoes.strength[:, firing] > 0))
        )
    assert solids > 100
    assert np.mean(agreeing) > 0.99
