import json
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import TOPIC, stamp_ns, write_run
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2D, Detection2DArray

import reeds_ros
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run
from reeds_ros.log.messages import definition, deserialize, message_class
from reeds_ros.msg import EncodedFrame, Gap

# Stored bags name their types by these, so a message type can never change.
HASHES = {
    "reeds_ros/ClockStatus": "3a3b14e628e56419ff4364d31d9f79118983b9d1f9b068e7e4eb31e6d78b6faa",
    "reeds_ros/EncodedFrame": "1e74966445f78e14488dbcfaf0179cccbb79d5a9fbf14f4e9f4a23ae1d4d0ae9",
    "reeds_ros/Gap": "c21c12e4aa73f0a7f76ec5251060edf1622fc4e0d4389829c4733b169931572f",
    "reeds_ros/GnssStatus": "8d8c0003b23986e7a939091ee625bd193a6a2ea997b7d9760b8b62fcd9823f12",
    "reeds_ros/KeyValue": "1415deacd5b32361b36c21dcd3021273fd4b9fd35c2a698f024a0678cf936cab",
    "reeds_ros/Mark": "458b8b740b4bfbe51f904be84de5c0fbfa91f70fddc2b85e51d24bafb7b3ac53",
    "reeds_ros/Prompt": "185b60fd08ce56b600b03ed4d973f8c88cb7cf5b4a479003855f3f0540c76a59",
    "reeds_ros/RadarScan": "d0b68ed709032690890b07619633b7156624b880f66de8cc16d452dda59221bc",
    "reeds_ros/RadarSpokes": "fdc1344deb79b545ea6a8a69762ae2657f32266559c5aded4fb1c4939f6bc8f1",
    "reeds_ros/RawData": "c86302318ae454e6c7e471ed2df5a8592c514e9444b8de6ea2f457275b4d10c0",
    "reeds_ros/Readings": "517519d1fa07fc5b726143d2b81d93784c3bd53ea9b8ec228661b8048933f3d4",
    "reeds_ros/Score": "d6183b149c8a125d1f0c31d72e03f6c8fd2c9c9a68a7b7b836c05cd7c870e909",
    "reeds_ros/Step": "65d2193b2d2ee55dfd606524052c73090929f84a1121322bc974d279890cf11c",
    "reeds_ros/Vessel": "4cdde0f600ca655138d2f450e04b0126378e1fd1ea0ce239f7e7e1fb440688c5",
    "reeds_ros/Wind": "f1b2411b3fbd7112e94f29fd2376f51cb49bbb6bb4ef158c36eea3378c743f54",
    "tf2_msgs/TFMessage": "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
    "velodyne_msgs/VelodyneScan": (
        "4e4edd7152e8bd604311d8b2e68e4c1b0771c8ce72700de79f6d1418aa242b3c"
    ),
    "vision_msgs/Detection2DArray": (
        "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    ),
    "vision_msgs/Detection3DArray": (
        "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"
    ),
}
STANDARD = ["sensor_msgs/CameraInfo", "sensor_msgs/CompressedImage", "sensor_msgs/Image"]


def full(name):
    return name.replace("/", "/msg/")


@pytest.mark.parametrize("name", HASHES)
def test_type_hashes_never_change(name):
    assert definition(full(name)).type_hash == f"RIHS01_{HASHES[name]}"


def test_every_message_of_ours_is_pinned():
    folder = Path(reeds_ros.__file__).parent / "_definitions/reeds_ros/msg"
    ours = {f"reeds_ros/{file.stem}" for file in folder.glob("*.msg")}
    assert ours == {name for name in HASHES if name.startswith("reeds_ros/")}


@pytest.mark.parametrize("name", [*HASHES, *STANDARD])
def test_type_hashes_are_those_of_the_generated_packages(name):
    described = json.loads((Path(sys.prefix) / "share" / f"{full(name)}.json").read_text())
    hashes = {each["type_name"]: each["hash_string"] for each in described["type_hashes"]}
    assert definition(full(name)).type_hash == hashes[full(name)]


def test_rclpy_reads_what_is_stored(tmp_path):
    run = open_run(write_run(tmp_path / "run", numbers=[0, 3]))
    last = {message.topic: message for message in run.messages()}

    frame = deserialize_message(bytes(last[TOPIC].data), EncodedFrame)
    assert (frame.sequence, frame.width, frame.height, frame.bit_depth) == (3, 64, 48, 10)
    assert (frame.codec, frame.exposure_s, frame.gain_db) == ("bitplane", 0.003, 2.0)
    assert frame.header.stamp.sec * 10**9 + frame.header.stamp.nanosec == stamp_ns(3)
    assert bytes(frame.data) == run.deserialize(last[TOPIC]).data.tobytes() != b""

    gap = deserialize_message(bytes(last["/gaps"].data), Gap)
    assert (gap.topic, gap.count) == (TOPIC, 2)
    info = deserialize_message(bytes(last["/bow/camera_info"].data), CameraInfo)
    assert (info.header.frame_id, info.k[0], info.k[5]) == ("bow_optical", 50, 23.5)
    [stamped] = deserialize_message(bytes(last["/tf_static"].data), TFMessage).transforms
    q = stamped.transform.rotation
    assert (stamped.header.frame_id, stamped.child_frame_id) == ("base_link", "bow_optical")
    np.testing.assert_allclose([q.x, q.y, q.z, q.w], [-0.5, 0.5, -0.5, 0.5])


def test_what_rclpy_writes_is_read():
    data = serialize_message(Detection2DArray(detections=[Detection2D(id="buoy")]))
    assert deserialize(data, "vision_msgs/msg/Detection2DArray").detections[0].id == "buoy"


@given(st.data())
def test_damaged_bytes_parse_or_raise_value_error(data):
    good = bytearray(serialize_message(Detection2DArray(detections=[Detection2D(id="a")] * 2)))
    offset = data.draw(st.integers(0, 60))
    good[offset : offset + 4] = data.draw(st.sampled_from([b"\xff" * 4, b"\xff\xff\xff\x7f", b""]))
    with pytest.raises(ValueError, match="not a vision_msgs/msg/Detection2DArray"):
        deserialize(bytes(good[:-20]), "vision_msgs/msg/Detection2DArray")


def test_an_unknown_type_is_named():
    with pytest.raises(UsageError, match="boat_msgs/msg/Oar"):
        message_class("boat_msgs/msg/Oar")
