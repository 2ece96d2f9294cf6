import json
import shlex

import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from small_runs import camera_run, imu, stamp_ns, stereo_run

from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.log.messages import typestore
from reeds_ros.log.play_command import play_command

IMU = "sensor_msgs/msg/Imu"


def words(path, *options):
    with open_run(path) as run:
        return shlex.split(play_command(run, *options))


def inputs(command):
    return command[3 : command.index("--clock")]


def test_info_prints_a_line_that_a_shell_reads_back(tmp_path, capsys):
    run = stereo_run(tmp_path / "it's a $run")
    assert main(["info", str(run), "--json"]) == 0
    line = json.loads(capsys.readouterr().out)["play"]
    bags = sorted(run.glob("bags/*"))
    assert len(bags) == 4
    assert inputs(shlex.split(line)) == [word for bag in bags for word in ("-i", str(bag))]
    assert main(["info", str(run)]) == 0
    assert capsys.readouterr().out.endswith(f"\n  {line}\n")


def test_for_some_topics_it_opens_only_their_bags(tmp_path):
    command = words(run := stereo_run(tmp_path / "run"), ["/imu"])
    assert inputs(command) == [str(run / "bags/imu")]
    assert command[-2:] == ["--topics", "/imu"]
    assert "--start-offset" not in command


def test_it_starts_on_the_whole_second_before_the_span(tmp_path):
    command = words(camera_run(tmp_path / "run", 5, rate_hz=1), (), stamp_ns(27, 10))
    assert command[command.index("--start-offset") + 1] == "2"


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_plain_bag_is_played_by_its_folder_or_else_by_its_file(tmp_path, storage):
    plugin = rosbag2.StoragePlugin[storage]
    with rosbag2.Writer(folder := tmp_path / "bag", version=9, storage_plugin=plugin) as bag:
        bag.write(bag.add_connection("/imu", IMU, typestore=typestore(IMU)), 5, imu(5))
    (file,) = (each for each in folder.iterdir() if each.suffix != ".yaml")
    assert (inputs(words(folder)), inputs(words(file))) == ([str(folder)], [str(file)])
    (folder / "metadata.yaml").unlink()
    assert inputs(words(folder)) == [str(file)]


def test_a_ros_1_bag_has_none(tmp_path, capsys):
    store, kind = get_typestore(Stores.ROS1_NOETIC), "std_msgs/msg/String"
    with rosbag1.Writer(path := tmp_path / "old.bag") as bag:
        data = store.serialize_ros1(store.types[kind]("ahoy"), kind)
        bag.write(bag.add_connection("/words", kind, typestore=store), 5, data)
    assert main(["info", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["play"] is None
