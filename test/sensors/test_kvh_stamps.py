"""On simulated arrivals, where the true time of every sample is known."""

from bisect import bisect_left

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reeds_ros.sensors.kvh import Sample
from reeds_ros.sensors.kvh_stamps import REPEATED, Stamper

START_NS = 1_700_000_000 * 10**9


def sample(number, time_us=None):
    return Sample((number,), 0x77, number % 128, None, None, time_us)


def reads(seconds, rate_hz=1000, *, bunch_s=0.001, drift=0, lost=(), stalls=(), seed=0):
    """The true times, and each read's time and numbers.

    An adapter hands on what it has every `bunch_s`. The reader wakes 0.1 ms later on average, and
    one time in fifty up to 10 ms later. After a stall it catches up, 107 frames at a time.
    """
    random = np.random.default_rng(seed)
    true_s = np.arange(round(seconds * rate_hz)) / rate_hz
    true_s += drift * true_s**2 / seconds / 2
    numbers = np.setdiff1d(np.arange(len(true_s)), lost)
    times_s, found, at, free_s = true_s[numbers].tolist(), [], 0, 0.0
    hand_overs_s = np.arange(bunch_s * random.random(), seconds + 2 * bunch_s, bunch_s * 1.003)
    for handed_s in hand_overs_s.tolist():
        late_s = random.exponential(1e-4) + (random.random() < 0.02) * random.random() * 0.01
        if any(start_s < handed_s < end_s for start_s, end_s in stalls):
            continue
        while at < (end := min(bisect_left(times_s, handed_s), at + 107)):
            free_s = max(free_s + 2e-5, handed_s + late_s)
            found.append((free_s, numbers[at:end].tolist()))
            at = end
    return true_s, found


def stamp(found, nominal_hz=1000, step=None):
    """Also gives the longest time for which a sample was held."""
    stamper, done, held_s, arrivals_s, ahead_s = Stamper(nominal_hz, pytest.fail), [], 0, {}, 0
    for arrival_s, numbers in found:
        if step and arrival_s > step[0] and not ahead_s:
            ahead_s = step[1]
            stamper.shift(round(ahead_s * 1e9))
        arrivals_s |= dict.fromkeys(numbers, arrival_s)
        arrival_ns = START_NS + round((arrival_s + ahead_s) * 1e9)
        done += (new := stamper.add([sample(number) for number in numbers], arrival_ns))
        held_s = max(held_s, arrival_s - arrivals_s[new[0].sample.values[0]] if new else 0)
    return done + stamper.finish(), held_s


def errors_s(done, true_s):
    """Checks on the way that each sample has its true number, and so that gaps are exact."""
    true = [each.sample.values[0] for each in done]
    assert [each.number - done[0].number + true[0] for each in done] == true
    stamps_s = np.array([each.stamp_ns - START_NS for each in done]) / 1e9
    return stamps_s - true_s[true]


def increasing(done):
    return (np.diff([each.stamp_ns for each in done]) > 0).all()


@pytest.mark.parametrize(
    ("nominal_hz", "rate_hz", "bunch_s"),
    [(1000, 1000, 0.001), (1000, 962.4, 0.001), (1000, 962.4, 0.016), (5000, 4990, 0.016)],
)
def test_stamps_are_within_a_fifth_of_a_millisecond_once_settled(nominal_hz, rate_hz, bunch_s):
    true_s, found = reads(12, rate_hz, bunch_s=bunch_s)
    done, held_s = stamp(found, nominal_hz)
    errors = np.abs(errors_s(done, true_s))
    assert len(done) == len(true_s)
    assert errors.max() < 0.003
    assert errors[round(5 * rate_hz) :].max() < 0.0002
    assert increasing(done)
    assert held_s < 0.2


def test_stamps_follow_a_rate_that_drifts():
    true_s, found = reads(120, 100, bunch_s=0.0037, drift=50e-6)
    assert np.abs(errors_s(stamp(found, 100)[0], true_s)[1000:]).max() < 0.0003


@settings(max_examples=25)
@given(
    st.integers(1, 3000) | st.sampled_from([127, 128, 129, 256, 1280]),
    st.sampled_from([0.004, 0.016]),
    st.sets(st.integers(1, 990), max_size=20),
)
def test_a_loss_of_any_length_is_counted_exactly(count, bunch_s, single):
    lost = [*single, *range(1000, 1000 + count)]
    true_s, found = reads(1.6 + count / 962, 962.4, bunch_s=bunch_s, lost=lost, seed=count)
    done, held_s = stamp(found)
    if count % 128 == 0:  # the counter does not show where in a read such a loss lies
        done = [each for each in done if not 980 < each.sample.values[0] < 1020 + count]
    assert np.abs(errors_s(done, true_s)).max() < 0.005
    assert held_s < 0.25 or count < 16
    assert not any(each.doubt for each in done)


@pytest.mark.parametrize("stall_s", [0.03, 0.128, 0.256, 0.3, 1.5])
@pytest.mark.parametrize("at_s", [0.05, 1.0])
def test_a_reader_that_stalls_loses_nothing(at_s, stall_s):
    true_s, found = reads(4, 962.4, bunch_s=0.004, stalls=[(at_s, at_s + stall_s)])
    done, _ = stamp(found)
    assert np.abs(errors_s(done, true_s)[2500:]).max() < 0.001
    assert at_s < 0.1 or not any(each.doubt for each in done)  # before that no rate is known
    assert increasing(done)


def test_a_buffer_that_overflows_in_a_stall_loses_what_came_last():
    true_s, found = reads(4, bunch_s=0.004, stalls=[(1, 3)], lost=range(1400, 3000))
    assert np.abs(errors_s(stamp(found)[0], true_s)[500:]).max() < 0.002


@pytest.mark.parametrize(("rate_hz", "stall_s"), [(100, 12), (100, 40), (1000, 25)])
def test_a_stall_longer_than_the_line_s_window_does_not_bend_it(rate_hz, stall_s):
    lost = range(12 * rate_hz + 300, (12 + stall_s) * rate_hz)
    stalls = [(12, 12 + stall_s)]
    true_s, found = reads(stall_s + 27, rate_hz, bunch_s=0.004, stalls=stalls, lost=lost)
    done, held_s = stamp(found, rate_hz)
    assert np.abs(errors_s(done, true_s)).max() < 0.005
    assert held_s < 0.25


def overloaded(seed):
    """After a calm second, ten in which the reader stalls again and again and its buffer fills."""
    random, at_s, stalls, lost = np.random.default_rng(seed), 1.0, [], []
    while at_s < 11:
        stalls.append((at_s, end_s := at_s + random.uniform(0.02, 0.6)))
        lost += range(round(at_s * 1000) + 107, round(end_s * 1000))
        at_s = end_s + random.uniform(0.005, 0.12)
    return reads(13, bunch_s=0.004, stalls=stalls, lost=lost, seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_host_that_never_catches_up_for_long_still_counts_every_loss(seed):
    true_s, found = overloaded(seed)
    done, _ = stamp(found)
    assert done[-1].number - done[0].number == len(true_s) - 1
    assert abs(done[-1].stamp_ns - START_NS - true_s[-1] * 1e9) < 1e6


def test_a_long_backlog_just_after_a_loss_is_not_counted_with_it():
    true_s, found = reads(3, 4990, bunch_s=0.004, lost=range(5000, 7000), stalls=[(1.5, 2.2)])
    assert np.abs(errors_s(stamp(found, 5000)[0], true_s)).max() < 0.002


def test_two_long_losses_close_together_are_told_apart():
    true_s, found = reads(3, bunch_s=0.004, lost=[*range(1000, 1300), *range(1350, 1900)])
    assert np.abs(errors_s(stamp(found)[0], true_s)[500:]).max() < 0.002


def test_the_last_frames_before_a_loss_may_be_half_a_wrap_late():
    true_s, found = reads(3, 4990, bunch_s=0.016, lost=range(4971, 6123), seed=110)
    assert np.abs(errors_s(stamp(found, 5000)[0], true_s)).max() < 0.002


def test_a_loss_just_before_the_end_is_counted_and_a_backlog_is_not():
    for options in ({"lost": range(1000, 1480)}, {"stalls": [(1, 1.4)]}):
        true_s, found = reads(1.5, bunch_s=0.004, **options)
        cut = next(index for index, (arrival_s, _) in enumerate(found) if arrival_s > 1.3)
        assert np.abs(errors_s(stamp(found[: cut + 1])[0], true_s)[500:]).max() < 0.002


@pytest.mark.parametrize("step_s", [0.128, 37, -0.3, -37])
def test_a_step_of_the_hosts_clock_is_followed_and_is_no_loss(step_s):
    true_s, found = reads(3, bunch_s=0.004)
    done, _ = stamp(found, step=(1, step_s))
    assert np.abs(errors_s(done, true_s)[2000:] - step_s).max() < 0.001
    assert increasing(done) == (step_s > -1)


def test_a_step_back_in_a_capture_is_followed_too():
    true_s, found = reads(3, bunch_s=0.004)
    done, _ = stamp([(at_s - 0.3 * (at_s > 1), numbers) for at_s, numbers in found])
    assert np.abs(errors_s(done, true_s)[2000:] + 0.3).max() < 0.001
    assert increasing(done)


def test_after_a_restart_of_the_unit_stamps_are_right_and_the_loss_is_an_estimate():
    true_s, found = reads(1, bunch_s=0.004)
    done, _ = stamp(found + [(at_s + 2.5, numbers) for at_s, numbers in found])
    assert [index for index, each in enumerate(done) if each.doubt] == [1000]
    assert done[1000].number - done[999].number == pytest.approx(1500, abs=64)
    assert np.abs(errors_s(done[1000:], true_s) - 2.5).max() < 0.002


def test_a_unit_at_quite_another_rate_is_followed_in_the_end():
    true_s, found = reads(8, 250, bunch_s=0.003)
    assert np.abs(errors_s(stamp(found)[0], true_s)[1000:]).max() < 0.001


def test_repeated_and_reordered_frames_are_counted():
    causes, done = [], []
    stamper = Stamper(1000, causes.append)
    for place, number in enumerate([*range(300), 299, 301, 300, 302]):
        done += stamper.add([sample(number)], START_NS + place * 10**6)
    assert [each.number - done[0].number for each in done] == [*range(300), 301, 302]
    assert causes == [REPEATED] * 2


def test_the_clock_of_format_b_shows_wraps_with_no_help_from_the_host():
    stamper, numbers = Stamper(1000, pytest.fail), [0, 1, 2, 515, 516]
    stamper.add([sample(n, (n * 1000 - 5000) % 2**32) for n in numbers], START_NS)
    assert [each.number - 128 for each in stamper.finish()] == numbers


@given(st.lists(st.tuples(st.lists(st.integers(0, 127), max_size=5), st.integers(0, 10**9))))
def test_any_counters_at_any_times_give_rising_numbers_and_every_sample_an_end(found):
    causes, done, arrival_ns = [], [], START_NS
    stamper = Stamper(1000, causes.append)
    for numbers, step_ns in found:
        arrival_ns += step_ns
        done += stamper.add([sample(number) for number in numbers], arrival_ns)
    done += stamper.finish()
    assert len(done) + len(causes) == sum(len(numbers) for numbers, _ in found)
    assert (np.diff([each.number for each in done]) > 0).all()
    assert all(each.number % 128 == each.sample.sequence for each in done)
    assert increasing(done)
