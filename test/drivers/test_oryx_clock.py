import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.drivers.oryx_clock import CameraClock, between
from reeds_ros.drivers.sink import Clock, ClockSource

SECOND_NS = 10**9


def around(seconds):
    return round(seconds * SECOND_NS) - 100_000, round(seconds * SECOND_NS) + 100_000


@pytest.mark.parametrize(
    ("ahead_s", "stated_s", "taken_s"),
    [(37.2, 37, 37), (0, 0, 0), (38, 38, 38), (36.9, None, 37), (0.1, None, 0)],
)
def test_a_locked_camera_loses_whole_seconds_whatever_the_hosts_error(ahead_s, stated_s, taken_s):
    scale = CameraClock().update("Slave", around(ahead_s), Clock(ptp_minus_utc_s=stated_s))
    assert (scale.ahead_ns, scale.clock.locked) == (taken_s * SECOND_NS, True)


@pytest.mark.parametrize(("ahead_s", "stated_s"), [(37, 0), (36, 37), (18, None), (-1e9, 37)])
def test_a_camera_that_follows_another_time_is_stamped_by_the_host(ahead_s, stated_s):
    scale = CameraClock().update("Slave", around(ahead_s), Clock(ptp_minus_utc_s=stated_s))
    assert (scale.clock.source, scale.clock.locked) == (ClockSource.HOST, False)
    assert scale.ahead_ns == pytest.approx(ahead_s * SECOND_NS, rel=0, abs=100_000)


def test_after_a_loss_of_ptp_the_offset_is_held_until_the_camera_drifts():
    clock = CameraClock()
    clock.update("Slave", around(37), Clock())
    held = clock.update("Listening", around(37.00005), Clock())
    assert (held.ahead_ns, held.clock.source) == (37 * SECOND_NS, ClockSource.PTP)
    drifted = clock.update("Listening", around(37.001), Clock())
    assert (drifted.ahead_ns, drifted.clock.source) == (around(37.001)[0], ClockSource.HOST)
    assert not held.clock.locked
    assert not drifted.clock.locked


@given(st.lists(st.tuples(st.integers(0, SECOND_NS), st.integers(0, SECOND_NS)), max_size=50))
def test_slow_answers_do_not_move_a_good_offset(delays_ns):
    clock = CameraClock()
    clock.update("Listening", around(-5), Clock())
    for there_ns, back_ns in delays_ns:
        bounds_ns = -5 * SECOND_NS - back_ns, -5 * SECOND_NS + there_ns
        assert (
            abs(clock.update("Listening", bounds_ns, Clock()).ahead_ns + 5 * SECOND_NS) <= 100_000
        )


def test_a_frame_beside_a_step_of_the_clock_takes_the_offset_that_fits_its_arrival():
    clock = CameraClock()
    before, after = (
        clock.update(s, around(t), Clock()) for s, t in (("Listening", -99), ("Slave", 37))
    )
    for scale in (before, after):
        chosen = between(before, after, scale.ahead_ns - 20_000_000)
        assert (chosen.ahead_ns, chosen.clock.locked) == (scale.ahead_ns, False)
