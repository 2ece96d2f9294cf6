from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.sensors.gige_counter import FrameCounter, Loss

PERIOD_NS = 10_000_000


def counter():
    made = FrameCounter()
    made.restart(100)
    return made


@given(
    st.integers(0, 70_000) | st.integers(65_500, 65_535),
    st.lists(st.tuples(st.integers(1, 200), st.booleans()), min_size=1),
    st.booleans(),
)
def test_every_frame_that_was_not_seen_is_counted(index, steps, long_ids):
    frames, first = counter(), index
    lost = 0
    for step, has_chunks in [(0, True), *steps]:
        index += step
        block_id = 2**32 + index if long_ids else index % 65_535 + 1
        if loss := frames.take(block_id, index if has_chunks else None, index * PERIOD_NS):
            lost += loss.count
            assert not loss.estimated
            assert loss.span_ns == ((index - loss.count) * PERIOD_NS, (index - 1) * PERIOD_NS)
    assert lost + len(steps) == index - first


def test_a_pause_with_consecutive_ids_is_no_loss():
    frames = counter()
    assert frames.take(65_535, 7, 0) is None
    assert frames.take(1, 8, 50 * PERIOD_NS) is None


def test_a_counter_that_was_reset_gives_way_to_the_stamps():
    frames = counter()
    frames.take(500, 500, 0)
    assert frames.take(1, 0, 3 * PERIOD_NS) == Loss(2, (PERIOD_NS, 2 * PERIOD_NS), estimated=True)


def test_after_a_restart_a_counter_is_believed_only_if_the_stamps_agree():
    frames = counter()
    frames.take(10, 10, 0)
    frames.restart(100)
    assert frames.take(1, 11, 5 * PERIOD_NS).estimated
    frames.restart(100)
    assert frames.take(1, 14, 8 * PERIOD_NS) == Loss(2, (6 * PERIOD_NS, 7 * PERIOD_NS), False)
