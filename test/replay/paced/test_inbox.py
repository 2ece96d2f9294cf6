import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from small_runs import imu, stamp_ns

from reeds_ros.errors import ReedsError
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.replay.paced import inbox as inbox_module
from reeds_ros.replay.paced import vigil as vigil_module
from reeds_ros.replay.paced.inbox import Counts, Inbox
from reeds_ros.replay.paced.listing import Listing
from reeds_ros.replay.paced.vigil import Vigil


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with create_run(path := tmp_path_factory.mktemp("inbox") / "run") as writer:
        for index in range(10):
            for topic in ("/a", "/b"):
                at_ns = stamp_ns(index)
                writer.bag("imu").write(topic, "sensor_msgs/msg/Imu", at_ns, imu(at_ns))
    with open_run(path) as opened:
        yield opened


def inbox_of(run, first=0, last=9):
    return Inbox(Listing(run, topic, stamp_ns(first), stamp_ns(last)) for topic in ("/a", "/b"))


def put(inbox, run, topic, *indices):
    stored = list(run.messages([topic]))
    for index in indices:
        inbox.put(stored[index])


def never():
    pytest.fail("it waited for a message whose fate was known")


def taken(inbox, topic, numbers, is_over=never):
    return [number for number in numbers if inbox.take(topic, number, is_over)]


def test_a_player_that_goes_back_is_ignored_until_it_catches_up(run):
    put(inbox := inbox_of(run), run, "/a", 2, 3, 0, 1, 2, 3, 5)
    assert taken(inbox, "/a", range(6)) == [2, 3, 5]
    assert inbox.counts["/a"] == Counts(10, received=3, repeated=4)


def test_a_stamp_from_another_clock_does_not_end_a_span(run):
    inbox, first = inbox_of(run, last=5), next(run.messages(["/a"]))
    inbox.put(first)
    inbox.put(replace(first, stamp_ns=stamp_ns(10**6)))
    put(inbox, run, "/a", *range(1, 7))
    assert inbox.counts["/a"].foreign == 1
    assert taken(inbox, "/a", range(6)) == list(range(6))


def test_a_silent_topic_is_given_up_after_the_grace_and_its_late_message_counted(run, monkeypatch):
    monkeypatch.setattr(inbox_module, "GRACE_S", 0.2)
    started_s = time.monotonic()
    put(inbox := inbox_of(run), run, "/a", 0, 1, 2)
    assert taken(inbox, "/b", [0], lambda: time.monotonic() > started_s + 60) == []
    assert 0.2 <= time.monotonic() - started_s < 60
    put(inbox, run, "/b", 0, 1)
    assert taken(inbox, "/b", [1]) == [1]
    assert inbox.counts["/b"] == Counts(10, received=1, dropped=1)


def test_a_topic_that_lags_is_awaited_while_it_gives_messages(run, monkeypatch):
    monkeypatch.setattr(inbox_module, "time", clock := SimpleNamespace(monotonic=lambda: 100.0))
    put(inbox := inbox_of(run), run, "/a", *range(10))
    clock.monotonic = lambda: 200.0
    put(inbox, run, "/b", 0)
    assert taken(inbox, "/b", [0, 1], lambda: put(inbox, run, "/b", 1)) == [0, 1]


def test_a_full_inbox_drops_the_oldest_of_the_fullest_topic_and_waits_for_none(run, monkeypatch):
    monkeypatch.setattr(inbox_module, "MAX_WAITING_BYTES", 4 * (len(imu(0)) + 512))
    monkeypatch.setattr(inbox_module, "GRACE_S", 1e6)
    put(inbox := inbox_of(run), run, "/b", 0)
    put(inbox, run, "/a", *range(8))
    assert taken(inbox, "/b", range(3)) == [0]
    assert taken(inbox, "/a", range(8)) == [5, 6, 7]
    assert inbox.counts["/a"] == Counts(10, received=3, dropped=5)


def test_messages_outside_the_span_are_not_foreign_and_one_after_it_ends_the_wait(run):
    put(inbox := inbox_of(run, 3, 5), run, "/a", 9, 0, 1, 2, 3, 4, 6)
    assert taken(inbox, "/a", range(3)) == [0, 1]
    assert (inbox.counts["/a"], inbox.stranger) == (Counts(3, received=2), None)


class Graph:
    def __init__(self, problem):
        self.now = problem

    def has_publisher(self):
        return self.now is None

    def problem(self, *topics):
        return self.now


def wait_out(vigil):
    deadline_s = time.monotonic() + 60
    while not vigil.is_over():
        assert time.monotonic() < deadline_s
        time.sleep(0.001)
    return vigil.ended


@pytest.mark.parametrize(
    ("problem", "cause"), [("nothing publishes /a", "nothing publishes /a"), (None, ".*is paused")]
)
def test_with_no_message_the_wait_ends_in_an_error_that_says_why(run, problem, cause):
    vigil = Vigil(run, inbox_of(run), Graph(problem), pytest.fail, 0.05)
    with pytest.raises(ReedsError, match=rf"came within 0.05 s \(--timeout\): {cause}"):
        wait_out(vigil)


def test_the_error_names_the_topics_of_a_wrong_player_that_has_gone(run, monkeypatch):
    monkeypatch.setattr(vigil_module, "_LOOK_S", -1)
    graph, told = Graph("no topics"), []
    vigil = Vigil(run, inbox_of(run), graph, told.append, 1.0)
    graph.now = "there is /c"
    assert [vigil.is_over(), vigil.is_over()] == [False, False]
    graph.now = "no topics"
    with pytest.raises(ReedsError, match=r": there is /c$"):
        wait_out(vigil)
    assert told == ["Still waiting for the player: there is /c"]


def test_a_foreign_message_is_an_error_at_first_and_is_counted_later(run):
    stranger = replace(next(run.messages(["/a"])), stamp_ns=5 * 10**9)
    (inbox := inbox_of(run)).put(stranger)
    vigil = Vigil(run, inbox, Graph(None), pytest.fail, 0.05)
    with pytest.raises(ReedsError, match=r"is not .*: /a gave a message stamped 5.000 s"):
        vigil.is_over()
    put(inbox, run, "/a", 0)
    assert (wait_out(vigil), inbox.counts["/a"].foreign) == ("silence", 1)


def test_a_player_that_never_reaches_the_span_is_an_error(run):
    put(inbox := inbox_of(run, first=5), run, "/a", 0, 1)
    with pytest.raises(ReedsError, match="stopped before the part of"):
        wait_out(Vigil(run, inbox, Graph(None), pytest.fail, 0.05))


def test_a_topic_that_is_not_played_is_named_once(run):
    told = []
    vigil = Vigil(run, inbox_of(run), Graph("nothing publishes /b"), told.append, 60)
    vigil.note_loss("/b")
    vigil.note_loss("/b")
    assert told == ["Its messages count as missed: nothing publishes /b"]
