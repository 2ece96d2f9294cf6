import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scoring_fixtures import BOAT_FROM_CAMERA, voyage

from reeds_ros.geometry.alignment import Alignment, align


@pytest.mark.parametrize("alignment", [Alignment.ORIGIN, Alignment.SE3, Alignment.SIM3])
def test_a_moved_path_is_moved_back(alignment):
    aligned, scale = align(BOAT_FROM_CAMERA @ voyage(40), voyage(40), alignment)
    assert np.allclose(aligned, voyage(40))
    assert scale == pytest.approx(1)


@pytest.mark.parametrize("size", [1e-200, 0.01, 1e12])
def test_sim3_finds_any_scale(size):
    estimate = voyage(40)
    estimate[:, :3, 3] *= size
    aligned, scale = align(estimate, voyage(40), Alignment.SIM3)
    assert np.allclose(aligned, voyage(40))
    assert scale * size == pytest.approx(1)


def test_a_mirrored_path_gets_the_best_rotation_and_no_reflection():
    truth = np.tile(np.eye(4), (30, 1, 1))
    truth[:, :3, 3] = np.random.default_rng(0).normal(size=(30, 3))
    mirrored = truth.copy()
    mirrored[:, 0, 3] *= -1
    centred = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (truth, mirrored))
    best = Rotation.align_vectors(*centred)[0].as_matrix()
    assert np.allclose(align(mirrored, truth, Alignment.SE3)[0][0, :3, :3], best)
