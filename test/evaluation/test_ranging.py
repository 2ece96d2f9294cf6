import json
from pathlib import Path

import numpy as np
import pytest
from listening import Listener
from ranging import SPOKE_NS, START_NS, lidar_packets, spokes
from small_runs import Evaluation, cloud, imu

from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.halo import Halo
from reeds_ros.drivers.velodyne_messages import scan_message
from reeds_ros.errors import ReedsError
from reeds_ros.log import open_run
from reeds_ros.log.messages import POINT_CLOUD, VELODYNE_SCAN, nanoseconds, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.recording.captures import Request, import_capture
from reeds_ros.replay.plan import Casting, Plan

PROBES = Path(__file__).parents[1] / "ranging_probes.py"


def evaluated(run, *probes, **options):
    return Evaluation(run, run.with_name("out"), {p: p for p in probes}, PROBES, **options)


def write(run, topic, messages):
    for message in messages:
        stamp_ns = nanoseconds(message.header.stamp)
        run.bag("bag").write(topic, message.__msgtype__, stamp_ns, serialize(message))


def write_scan(run, packets):
    scan = scan_message("lidar", np.full(len(packets), START_NS), packets)
    run.bag("bag").write("/packets", VELODYNE_SCAN, START_NS, scan)


@pytest.fixture(scope="module")
def heard():
    """Half a turn, a whole one, one whose end is lost, a whole turn lost, and a few spokes."""
    sink = Listener()
    driver = Halo("radar", Halo.Settings(interface="127.0.0.1"), sink, Context())
    for index in [*range(32, 150), *range(256, 260)]:
        driver.feed(*spokes(index))
    driver.disconnect()
    return sink


def test_a_lidar_capture_is_replayed_as_clouds_at_the_end_of_each_sweep(captures, tmp_path):
    path = captures / "velodyne/vls128_strongest.pcap"
    import_capture(path, tmp_path / "run", Request("velodyne"))
    expected = json.loads(path.with_suffix(".expected.json").read_text())["scans"]
    both = Evaluation(tmp_path / "run", tmp_path / "out", {"a": "Sweeps", "b": "Sweeps"}, PROBES)
    assert both.notes("a", None) == both.notes("b", None)
    for note, scan in zip(both.notes("a", None), expected, strict=True):
        assert note["names"] == ["x", "y", "z", "intensity", "ring", "time"]
        assert (note["points"], note["intensity"]) == (scan["points"], scan["sum_intensity"])
        assert note["stamp_ns"] // 1000 % 3_600_000_000 == scan["first_us_past_hour"]
        assert 0 <= (note["clock_ns"] - note["stamp_ns"]) / 1e9 - note["last_s"] < 50e-6


def test_a_radar_capture_is_replayed_as_turns(captures, tmp_path):
    path = captures / "navico-halo/halo24_dual_range.pcap.gz"
    import_capture(path, tmp_path / "run", Request("halo"))
    facts = json.loads(path.with_name("halo24_dual_range.expected.json").read_text())
    (expected,) = facts["spoke_streams"].values()
    notes = evaluated(tmp_path / "run", "Turns").notes("Turns", None)
    assert [note["shape"] for note in notes] == [[1746, 1024], *[[2048, 1024]] * 2, [686, 1024]]
    assert sum(note["strength"] for note in notes) == np.dot(
        expected["sample_histogram"], range(16)
    )
    assert {(n["frame_id"], n["is_lent"], n["doppler_mode"]) for n in notes} == {("radar", True, 1)}
    with open_run(tmp_path / "run") as run:
        casting = Casting(Plan("", [], [], {}, 0, None, 1, False), run)
        assert casting.timing.rate_hz("/radar/spokes") == pytest.approx(1 / 2.02, rel=0.02)


@pytest.mark.parametrize(("topic", "start_s"), [("spokes", 0), ("scan", 0), ("spokes", 2)])
def test_turns_come_at_their_end_and_in_order_with_other_streams(heard, tmp_path, topic, start_s):
    with create_run(tmp_path / "run") as run:
        write(run, "/radar", {**heard.messages, **heard.shown}[f"/radar/{topic}"])
        for at_ns in range(START_NS + 10**9, START_NS + 9 * 10**9, 10**8):
            run.bag("imu").write("/imu", "sensor_msgs/msg/Imu", at_ns, imu(at_ns))
    notes = evaluated(tmp_path / "run", "TurnsAndImu", start_s=start_s).notes("TurnsAndImu", None)
    assert [note["clock_ns"] for note in notes] == sorted(note["clock_ns"] for note in notes)
    wanted = [(32, 64), (64, 128), (128, 150), (256, 260)][start_s:]
    turns = [note for note in notes if "shape" in note]
    for note, (first, end) in zip(turns, wanted, strict=True):
        assert note["strength"] == 32 * 1024 * sum(index % 16 for index in range(first, end))
        assert note["clock_ns"] == pytest.approx(START_NS + (32 * end - 1) * SPOKE_NS, 0, 1000)
        assert note["last"][0] == pytest.approx(2 * np.pi * (-(32 * end - 1) % 2048) / 2048)
        assert note["last"][2] == 1000


def test_a_scan_that_cannot_be_decoded_is_named(tmp_path):
    packets = [data for data, _ in lidar_packets(range(3))]
    with create_run(tmp_path / "run") as run:
        write_scan(run, [*packets[:2], packets[2][:-1] + b"\x22"])
    cause = r"/packets at \d+ ns.*packet 3 of 3: another lidar model \(VLP-16\)"
    with pytest.raises(ReedsError, match=cause):
        evaluated(tmp_path / "run", "Sweeps")


def test_a_bag_with_a_lidars_packets_and_its_clouds_plays_the_clouds(tmp_path):
    with create_run(tmp_path / "run") as run:
        write_scan(run, [data for data, _ in lidar_packets(range(3))])
        run.bag("bag").write("/points", POINT_CLOUD, START_NS, cloud(START_NS, np.zeros((0, 4))))
    with open_run(tmp_path / "run") as run:
        assert Casting(Plan("", [], [], {}, 0, None, 1, False), run).topic("lidar") == "/points"
