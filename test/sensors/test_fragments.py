import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.sensors.fragments import MAX_WAITING, Joiner


def joined(pieces):
    """Each piece is a message's letter and its index. All share one key, and come in threes."""
    lost, repeated = [], []
    joiner = Joiner(10, lost.append, lambda: repeated.append(1))
    results = [joiner.add("key", int(piece[1]), 3, piece, 0) for piece in pieces.split()]
    joiner.finish()
    return ["".join(whole) for whole in results if whole], len(lost), len(repeated)


@pytest.mark.parametrize(
    ("pieces", "outcome"),
    [
        ("a0 a1 a2 b0 b1 b2", (["a0a1a2", "b0b1b2"], 0, 0)),
        ("a0 a0 a1 a1 a2 a2", (["a0a1a2"], 0, 3)),
        ("a1 a2 b0 b1 b2", (["b0b1b2"], 1, 0)),
        ("a0 a2 b0 b1 b2", (["b0b1b2"], 1, 0)),
        ("a0 a1 b0 b1 b2", (["b0b1b2"], 1, 0)),
        ("a0 a1 a2 b1 b2", (["a0a1a2"], 1, 0)),
        ("a0 a2 a1", ([], 1, 0)),
        ("a1 a0 a2", ([], 1, 0)),
        ("a0 a1 b1 b2", ([], 1, 0)),
    ],
)
def test_each_message_is_whole_or_lost_once(pieces, outcome):
    assert joined(pieces) == outcome


@pytest.mark.parametrize("later_ns", [111, 89])
def test_a_message_expires_also_if_the_clock_is_set_back(later_ns):
    lost = []
    joiner = Joiner(10, lost.append, pytest.fail)
    joiner.add("key", 0, 2, "a0", 100)
    assert joiner.add("key", 1, 2, "b1", later_ns) is None
    assert [attempt.pieces for attempt in lost] == [["a0"]]


def test_only_so_many_messages_wait():
    lost = []
    joiner = Joiner(10, lost.append, pytest.fail)
    for key in range(MAX_WAITING + 5):
        joiner.add(key, 0, 2, key, 0)
    assert [attempt.pieces for attempt in lost] == [[key] for key in range(5)]


@given(st.lists(st.sets(st.integers(0, 3), min_size=1), max_size=30))
def test_whatever_is_dropped_messages_are_whole_or_lost(arrived):
    lost = []
    joiner = Joiner(10, lost.append, pytest.fail)
    whole = [
        pieces
        for message, indexes in enumerate(arrived)
        for index in sorted(indexes)
        if (pieces := joiner.add(message % 8, index, 4, (message, index), 2 * message))
    ]
    joiner.finish()
    complete = [message for message, indexes in enumerate(arrived) if len(indexes) == 4]
    assert whole == [[(message, index) for index in range(4)] for message in complete]
    assert len(whole) + len(lost) == len(arrived)
