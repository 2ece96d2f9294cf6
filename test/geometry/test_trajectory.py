import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.geometry.trajectory import nearest

STAMPS = st.lists(st.integers(0, 50))


@given(STAMPS, STAMPS, st.integers(0, 5))
def test_nearest_agrees_with_a_search_of_every_stamp(have, wanted, within):
    have = sorted(set(have))
    expected = []
    for stamp in wanted:
        gap, index = min(((abs(stamp - own), n) for n, own in enumerate(have)), default=(99, -1))
        expected.append(index if gap <= within else -1)
    assert (
        nearest(np.array(have, np.int64), np.array(wanted, np.int64), within).tolist() == expected
    )
