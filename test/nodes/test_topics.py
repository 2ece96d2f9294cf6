"""Another ROS driver's topics, published by a node that knows nothing of this package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from boats import Running, read, reeds, stored, verified, wait_for, wait_for_more, write_rig
from rosbags.highlevel import AnyReader

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.sink import Output
from reeds_ros.drivers.tally import TallySink
from reeds_ros.drivers.topics import Topics, TopicsSettings
from reeds_ros.log import messages
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.nodes.definitions import definition_of
from reeds_ros.nodes.topics import may_name_ships

SENTENCE = "!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24"
RGBD = f"""
import itertools, sys, time, rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import String

rclpy.init()
node = rclpy.create_node("rgbd")
depth = node.create_publisher(Image, "/rgbd/depth", qos_profile_sensor_data)
serial = node.create_publisher(String, "/serial", 10)
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_publisher(String, "/rgbd/model", latched).publish(String(data="D455"))
diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
latin_1 = serialize_message(DiagnosticArray(status=[DiagnosticStatus(name="40 ?C")]))
print("ready", file=sys.stderr, flush=True)
for number in itertools.count():
    image = Image(width=4, height=2, step=8, encoding="16UC1", data=[number % 256, 0] * 8)
    image.header.stamp = node.get_clock().now().to_msg()
    depth.publish(image)
    diagnostics.publish(latin_1.replace(b"?", bytes([176])))
    serial.publish(String(data="{SENTENCE}" if number % 2 else "$GPHDT,10,T"))
    time.sleep(0.05)
"""


@pytest.mark.usefixtures("own_network")
def test_topics_are_stored_as_they_come_but_for_ais(tmp_path, monkeypatch):
    topics = ["/rgbd/depth", "rgbd/model", "/serial", "/absent"]
    devices = {"rgbd": {"driver": "topics", "topics": topics}}
    rig, trip = write_rig(tmp_path, devices, roles={"camera": "/rgbd/depth"}), tmp_path / "trip"
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    (profile := tmp_path / "profile.xml").write_text("<profiles><nonsense/></profiles>")
    complaining = os.environ | {"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)}
    with (log := tmp_path / "rgbd.log").open("w") as said:
        publisher = subprocess.Popen([sys.executable, "-c", RGBD], stderr=said)
    try:
        wait_for(lambda: "ready" in log.read_text(), log)
        examining = ("doctor", tmp_path, "--config", rig, "--minutes", 1, "--json")
        doctor = reeds(*examining, environment=complaining)
        with Running(tmp_path / "record.log", "record", trip, "--config", rig) as recorder:
            wait_for(lambda: min(stored(trip, "rgbd", t) for t in ("/rgbd/depth", "/serial")) > 9)
            recorder.wait_to_say("/absent has no publisher")
            wait_for(lambda: stored(trip, "rgbd", "/rgbd/model"))
            recorder.drivers()["rgbd"].kill()
            wait_for(lambda: stored(trip, "rgbd.2", "/rgbd/model"))
            wait_for_more(trip, "rgbd.2", "/rgbd/depth")
    finally:
        publisher.terminate()
        publisher.wait(60)
    assert doctor.returncode == 1
    assert "nonsense" in doctor.stderr
    findings = {each["name"]: each["finding"] for each in json.loads(doctor.stdout)["checks"]}
    assert [name for name in findings if findings[name] == "has no publisher"] == ["/absent"]
    with verified(trip) as run:
        assert [message.data for message in read(run, "/rgbd/model")] == ["D455"] * 2
        assert {message.data for message in read(run, "/serial")} == {"$GPHDT,10,T"}
        assert run.streams["/serial"].lost >= 9
        (restart,) = [gap for gap in run.gaps("/rgbd/depth") if "the driver ended" in gap.cause]
        assert restart.estimated
        frames = list(run.frames("/rgbd/depth", end_ns=restart.start_ns))
        assert [frame.stamp_ns for frame, _ in frames] == [*run.stamps("/rgbd/depth")][
            : len(frames)
        ]
        first, last = (int(pixels[0, 0]) for _, pixels in (frames[0], frames[-1]))
        lost = sum(gap.count for gap in run.gaps("/rgbd/depth") if gap.end_ns <= restart.start_ns)
        assert (last - first + 1) % 256 == (len(frames) + lost) % 256
    assert not any(b"13u?etPv2" in file.read_bytes() for file in trip.rglob("*.mcap"))
    with AnyReader([trip / "bags/rgbd"]) as reader:
        connection, _, data = next(
            reader.messages([c for c in reader.connections if "depth" in c.topic])
        )
        assert reader.deserialize(data, connection.msgtype).encoding == "16UC1"


def test_a_topic_that_appears_just_after_a_failed_try_has_had_no_outage(tmp_path):
    sink = BagSink("other", lambda: BagWriter(tmp_path / "bag"))
    driver = Topics("other", TopicsSettings(topics=["/a"]), sink, Context())
    sink.declare(driver.outputs)
    with pytest.raises(LinkError, match="has no publisher"):
        driver.connect()
    driver.add(Output("/a", "std_msgs/msg/Empty"), has_header=False)
    sink.interrupt(1, "has no publisher")  # which the writer's thread does in its own time
    driver.take("/a", b"\0\1\0\0\0", 2, 1)
    driver.disconnect()
    sink.bags[-1].close()
    assert (sink.accounts["/a"].stored, sink.accounts["/a"].gaps) == (1, 0)


def test_what_the_middleware_or_the_queue_drops_is_counted():
    sink = TallySink()
    driver = Topics("other", TopicsSettings(topics=["/a"]), sink, Context())
    driver.add(Output("/a", "std_msgs/msg/Empty"), has_header=False)
    for sequence in [*range(7, 2000), *range(2010, 2020)]:
        driver.take("/a", b"\0\1\0\0\0", sequence, sequence)
    driver.disconnect()
    assert (sink.written["/a"], sink.lost["/a"]) == (1000, 2020 - 7 - 1000)


@pytest.mark.parametrize(
    "name",
    [
        "sensor_msgs/msg/CameraInfo",
        "sensor_msgs/msg/PointCloud2",
        "std_msgs/msg/Empty",
        "std_msgs/msg/ByteMultiArray",
        "rcl_interfaces/msg/ParameterDescriptor",
        "rmw_dds_common/msg/NodeEntitiesInfo",
        "vision_msgs/msg/Detection3DArray",
    ],
)
def test_a_definition_made_from_a_class_has_the_hash_that_ros_generated(name):
    made = definition_of(name)
    hashes = json.loads(Path(sys.prefix, "share", f"{name}.json").read_text())["type_hashes"]
    assert {"type_name": name, "hash_string": made.type_hash} in hashes
    assert not may_name_ships(name, made)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("my_msgs/msg/Ship", "float64 speed\nuint32 mmsi\n"),
        ("can_msgs/msg/Frame", "uint32 id\nuint8 dlc\nuint8[8] data\n"),
        ("marine_ais_msgs/msg/AIS", "uint32 id\n"),
        ("my_msgs/msg/Ships", "Ship[] ships\n===\nMSG: my_msgs/Ship\nstring callSign\n"),
    ],
)
def test_types_that_may_name_ships_are_known(name, text):
    assert may_name_ships(name, messages.Definition(text))
