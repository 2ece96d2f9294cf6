import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.geometry.rotations import quaternion_xyzw


def test_a_quaternion_is_scipy_s_also_for_half_turns_and_rounded_matrices():
    square = Rotation.create_group("O").as_matrix().round()
    loose = Rotation.random(200, rng=0).as_matrix()
    for turn in (*square, *loose, *loose.round(6)):
        expected = Rotation.from_matrix(turn).as_quat(canonical=True)
        np.testing.assert_allclose(quaternion_xyzw(turn), expected, rtol=0, atol=1e-12)
