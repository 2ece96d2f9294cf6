import json

import pytest
from log_fixtures import TEXT, TOPIC, reeds, stamp_ns, text
from recorded_runs import begin, record, whole

from reeds_ros.errors import UsageError
from reeds_ros.log import Gap, UnlockedSpan, bags, open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import CLOCK_STATUS, MARK, header_message, message_class, serialize
from reeds_ros.log.parts import new_bag_folder
from reeds_ros.log.transcode import transcode

SWEEPS = "/lidar/packets"
PTP, GNSS = 1, 2


def lidar(run, numbers, clocks):
    """A bag with a segment for each sweep. `clocks` are (source, locked, state) by number."""
    bag = BagWriter(new_bag_folder(run, "port", "lidar"), segment_bytes=1)
    bag.add_stream("/lidar/clock", CLOCK_STATUS, latched=True)
    for number in numbers:
        if number in clocks:
            source, locked, state = clocks[number]
            header = header_message(stamp_ns(number), "lidar")
            status = message_class(CLOCK_STATUS)(header, [SWEEPS], source, locked, 0.0, state, [])
            bag.write("/lidar/clock", CLOCK_STATUS, stamp_ns(number), serialize(status))
        bag.write(SWEEPS, TEXT, stamp_ns(number), text("sweep"))
    return bag


@pytest.fixture(scope="module")
def trip(tmp_path_factory):
    run = begin(tmp_path_factory.mktemp("losses") / "run")
    locked = (PTP, True, "SLAVE")
    with lidar(run, range(40), {0: locked, 10: (PTP, False, "LISTENING"), 15: locked}) as bag:
        bag.write_gap(SWEEPS, TEXT, (stamp_ns(39), stamp_ns(39)), 0, "wire", packets=3)
        bag.write_gap(SWEEPS, TEXT, (stamp_ns(40), stamp_ns(49)), 10, "[b]away", estimated=True)
    lidar(run, range(50, 60), {52: (GNSS, True, ""), 57: (GNSS, False, "no PPS")}).close()
    with record(run, count=10) as bag:
        bag.write_gap("/notes", TEXT, (stamp_ns(1), stamp_ns(1)), 1, "queue", packets=5)
        mark = message_class(MARK)(header_message(stamp_ns(25), ""), "quay", "in", "fog\x1b", [])
        bag.write("/marks", MARK, stamp_ns(25), serialize(mark))
    return run


def test_gaps_are_read_by_stream_and_packets_are_summed(trip, tmp_path):
    transcode(open_run(trip), tmp_path / "copy", "ffv1")
    for run in (whole(trip), whole(tmp_path / "copy")):
        assert list(run.gaps(SWEEPS)) == [
            Gap(SWEEPS, stamp_ns(39), stamp_ns(39), 0, 3, False, "wire"),
            Gap(SWEEPS, stamp_ns(40), stamp_ns(49), 10, 0, True, "[b]away"),
        ]
        assert [gap.topic for gap in run.gaps()] == [TOPIC, "/notes", SWEEPS, SWEEPS]
        losses = [(run.streams[t].lost, run.streams[t].lost_packets) for t in (SWEEPS, "/notes")]
        assert losses == [(10, 3), (1, 5)]
    with pytest.raises(UsageError, match="did you mean"):
        run.gaps("/lidar/packet")


def test_unlocked_spans_cover_just_the_messages_that_they_touch(trip):
    run = open_run(trip)
    assert run.unlocked_spans(SWEEPS) == [
        UnlockedSpan(stamp_ns(10), stamp_ns(15) - 1, "ptp", "LISTENING"),
        UnlockedSpan(stamp_ns(50), stamp_ns(52) - 1, "unknown", "not yet reported"),
        UnlockedSpan(stamp_ns(57), stamp_ns(59), "gnss", "no PPS"),
    ]
    assert run.unlocked_spans(TOPIC) == []


def test_info_shows_losses_clocks_and_marks(trip, capsys):
    rows = [line.split() for line in reeds(capsys, "info", trip)[1].splitlines()]
    assert [SWEEPS, TEXT, "50", "10", "10.00", "ptp,", "gnss"] in rows
    assert [SWEEPS, "1", "0", "3", "wire"] in rows
    assert [SWEEPS, "1", "10", "0", "[b]away", "(estimated)"] in rows
    assert [SWEEPS, "1.000", "1.500", "ptp", "LISTENING"] in rows
    assert ["2.500", "quay", "in", "'fog\\x1b'"] in rows
    facts = json.loads(reeds(capsys, "info", trip, "--json")[1])
    assert [mark["stamp_ns"] for mark in facts["marks"]] == [stamp_ns(25)]
    assert len(facts["streams"][SWEEPS]["clock"]["unlocked"]) == 3
    assert "8 packets lost" in reeds(capsys, "verify", trip)[1]


def test_info_opens_only_the_segments_that_hold_clock_states(tmp_path, capsys, monkeypatch):
    run, opened, read = begin(tmp_path / "run"), [], bags.read_summary
    with lidar(run, range(100), {0: (PTP, True, ""), 99: (PTP, False, "")}) as bag:
        for number in range(100, 150):
            bag.write_gap(SWEEPS, TEXT, (number, number), 1, f"cause {number}")
    monkeypatch.setattr(bags, "read_summary", lambda path: opened.append(path) or read(path))
    assert "Clock not locked" in reeds(capsys, "info", run)[1]
    assert len(opened) == 2
    gaps = json.loads(reeds(capsys, "info", run, "--json")[1])["streams"][SWEEPS]["gaps"]
    assert (len(gaps), gaps["other causes"]["lost"]) == (33, 18)


def test_info_shortens_the_list_of_a_clock_that_flaps(tmp_path, capsys):
    run = begin(tmp_path / "run")
    lidar(run, range(30), {n: (PTP, bool(n % 2), "") for n in range(30)}).close()
    assert "and 5 more" in reeds(capsys, "info", run)[1]
