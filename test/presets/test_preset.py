from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.errors import UsageError
from reeds_ros.presets import Preset
from reeds_ros.presets.ticks import Reach


@pytest.mark.parametrize("name", ["1280x720@10", "source@native", "source@0.5", "64x48@29.97"])
def test_a_name_comes_back_as_it_was_given(name):
    assert str(Preset.parse(name)) == name
    assert str(Preset.parse(f" {name.upper()} ")) == name


@pytest.mark.parametrize(
    "name", ["", "720p", "0x720@10", "1280x720@0", "1x1@-1", "1x1@nan", "source"]
)
def test_a_wrong_name_is_refused(name):
    with pytest.raises(UsageError, match="WIDTHxHEIGHT@RATE"):
        Preset.parse(name)


@given(
    st.lists(st.integers(1, 80_000_000), min_size=3, max_size=40),
    st.sampled_from([10.0, 30.0, 29.97, 0.5]),
)
def test_a_rate_takes_the_frame_nearest_to_each_tick_since_the_epoch(intervals_ns, rate_hz):
    stamps_ns = [
        1_700_000_000 * 10**9 - 10**8 + sum(intervals_ns[:n]) for n in range(len(intervals_ns))
    ]
    period_ns = 10**9 / Fraction(str(rate_hz))
    ticks = range(stamps_ns[0] // period_ns, stamps_ns[-1] // period_ns + 2)
    nearest = {min(stamps_ns, key=lambda each: abs(each - tick * period_ns)) for tick in ticks}
    for previous_ns, stamp_ns, next_ns in zip(
        stamps_ns, stamps_ns[1:], stamps_ns[2:], strict=False
    ):
        taken = Reach.between(previous_ns, stamp_ns, next_ns).holds_tick(rate_hz)
        assert taken == (stamp_ns in nearest)
