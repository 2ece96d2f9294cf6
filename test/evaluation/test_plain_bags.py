"""Bags written by rosbags, whose log times are those of reception."""

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from small_runs import Evaluation, cloud, imu, stamp_ns

from reeds_ros.log.messages import header_message, message_class, serialize, typestore

IMAGE, CLOUD, IMU = (f"sensor_msgs/msg/{name}" for name in ("Image", "PointCloud2", "Imu"))


def image(at_ns, encoding="mono8"):
    fields = (8, 8, encoding, 0, 16, np.zeros(128, np.uint8))
    return serialize(message_class(IMAGE)(header_message(at_ns, "camera"), *fields))


def write_bag(path, messages):
    with Writer(path, version=9) as bag:
        streams = {
            topic: bag.add_connection(topic, kind, typestore=typestore(kind))
            for topic, kind in {(topic, kind) for _, topic, kind, _ in messages}
        }
        for logged_ns, topic, _, data in sorted(messages):
            bag.write(streams[topic], logged_ns, data)
    return path


@pytest.mark.parametrize("right_delay_ms", [12, 110])
def test_rates_and_pairs_follow_the_headers(tmp_path, right_delay_ms):
    jitter = np.random.default_rng(0)
    messages = [
        (at_ns + int(1e6 * (delay_ms + jitter.uniform(5, 20))), topic, IMAGE, image(at_ns))
        for topic, delay_ms in (("/left", 0), ("/right", right_delay_ms))
        for index in range(90)
        if (at_ns := stamp_ns(index, 30)) and (topic, index) != ("/left", 10)
    ]
    seen = Evaluation(
        write_bag(tmp_path / "bag", messages),
        tmp_path / "out",
        {"stereo": "Stereo"},
        inputs={"left": "/left", "right": "/right"},
        presets=["source@native", "source@10"],
    )
    for preset, every in (("source@native", 1), ("source@10", 3)):
        expected = [[stamp_ns(n, 30)] * 2 for n in range(0, 90, every) if n != 10]
        assert [note["stamps_ns"] for note in seen.notes("stereo", preset)] == expected
    assert seen.result["runs"][0]["frames_unpaired"] == 1


def test_a_sweep_comes_at_its_log_time_and_an_unused_camera_need_not_be_readable(tmp_path):
    stamps_ns, points = [stamp_ns(n, 10) for n in range(5)], np.zeros((3, 4), np.float32)
    messages = [
        message
        for at_ns in stamps_ns
        for message in (
            (at_ns + 105_000_000, "/points", CLOUD, cloud(at_ns, points)),
            (at_ns, "/imu", IMU, imu(at_ns)),
            (at_ns, "/image", IMAGE, image(at_ns, "32FC1")),
        )
    ]
    seen = Evaluation(write_bag(tmp_path / "bag", messages), tmp_path / "out", {"blind": "Blind"})
    clocks_ns = [note["clock_ns"] for note in seen.notes("blind", None) if note["role"] == "lidar"]
    assert clocks_ns == [each + 105_000_000 for each in stamps_ns]
    assert seen.row("blind", None)["unscored"]["ate_rmse_m"] == "the run has no true poses"
