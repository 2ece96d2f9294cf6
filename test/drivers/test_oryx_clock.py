import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.drivers.oryx_clock import CameraClock
from reeds_ros.drivers.sink import Clock, ClockSource

SECOND_NS = 10**9


def read(clock, state, ahead_ns, host):
    clock.update(0, state, ahead_ns, host)
    return clock.latest


def around(seconds):
    return round(seconds * SECOND_NS) - 100_000, round(seconds * SECOND_NS) + 100_000


@pytest.mark.parametrize(
    ("ahead_s", "stated_s", "taken_s"),
    [(37.2, 37, 37), (0, 0, 0), (38, 38, 38), (36.9, None, 37), (0.1, None, 0)],
)
def test_a_locked_camera_loses_whole_seconds_whatever_the_hosts_error(ahead_s, stated_s, taken_s):
    scale = read(CameraClock(), "Slave", around(ahead_s), Clock(ptp_minus_utc_s=stated_s))
    assert (scale.ahead_ns, scale.clock.locked) == (taken_s * SECOND_NS, True)


@pytest.mark.parametrize(("ahead_s", "stated_s"), [(37, 0), (36, 37), (18, None), (-1e9, 37)])
def test_a_camera_that_follows_another_time_is_stamped_by_the_host(ahead_s, stated_s):
    scale = read(CameraClock(), "Slave", around(ahead_s), Clock(ptp_minus_utc_s=stated_s))
    assert (scale.clock.source, scale.clock.locked) == (ClockSource.HOST, False)
    assert scale.ahead_ns == pytest.approx(ahead_s * SECOND_NS, rel=0, abs=100_000)


def test_after_a_loss_of_ptp_the_offset_is_held_until_the_camera_drifts():
    clock = CameraClock()
    read(clock, "Slave", around(37), Clock())
    held = read(clock, "Listening", around(37.00005), Clock())
    assert (held.ahead_ns, held.clock.source) == (37 * SECOND_NS, ClockSource.PTP)
    drifted = read(clock, "Listening", around(37.001), Clock())
    assert (drifted.ahead_ns, drifted.clock.source) == (around(37.001)[0], ClockSource.HOST)
    assert not held.clock.locked
    assert not drifted.clock.locked


@given(st.lists(st.tuples(st.integers(0, SECOND_NS), st.integers(0, SECOND_NS)), max_size=50))
def test_slow_answers_do_not_move_a_good_offset(delays_ns):
    clock = CameraClock()
    read(clock, "Listening", around(-5), Clock())
    for there_ns, back_ns in delays_ns:
        bounds_ns = -5 * SECOND_NS - back_ns, -5 * SECOND_NS + there_ns
        assert abs(read(clock, "Listening", bounds_ns, Clock()).ahead_ns + 5 * SECOND_NS) <= 100_000


def test_a_frame_is_judged_by_the_readings_around_its_arrival_however_late_it_is_complete():
    clock = CameraClock()
    assert clock.at(0, 0) is None
    for second, state, ahead_s in ((1, "Listening", -99), (2, "Slave", 37), (3, "Slave", 37)):
        clock.update(second * SECOND_NS, state, around(ahead_s), Clock())
    for arrival_s, ahead_s, locked in (
        (0.5, -99, False),
        (1.2, -99, False),
        (1.8, 37, False),
        (2.5, 37, True),
        (3.5, 37, True),
        (5.5, 37, False),
    ):
        arrival_ns = round(arrival_s * SECOND_NS)
        scale = clock.at(arrival_ns, arrival_ns + ahead_s * SECOND_NS)
        assert (round(scale.ahead_ns / SECOND_NS), scale.clock.locked) == (ahead_s, locked)
        assert clock.read_since(arrival_ns) == (arrival_s < 3)
