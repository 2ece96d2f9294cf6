"""Bags as other programs write them: by rosbags' own writers."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from reeds_ros.log.messages import typestore

JAZZY = get_typestore(Stores.ROS2_JAZZY)


def make(type_name, *fields, **named):
    return JAZZY.types[type_name.replace("/", "/msg/")](*fields, **named)


def header(stamp_ns, frame_id=""):
    return make(
        "std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame_id
    )


def pose_message(type_name, stamp_ns, matrix, world="map", body="base_link"):
    head, xyz = header(stamp_ns, world), matrix[:3, 3]
    turn = make("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())
    pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", *xyz), turn)
    unsure = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    vector = make("geometry_msgs/Vector3", *xyz)
    twist = make("geometry_msgs/Twist", vector, vector)
    fields = {
        "PoseStamped": [pose],
        "PoseWithCovarianceStamped": [unsure],
        "TransformStamped": [body, make("geometry_msgs/Transform", vector, turn)],
        "Odometry": [body, unsure, make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))],
    }
    return JAZZY.types[type_name](head, *fields[type_name.rpartition("/")[2]])


def static_transforms(*links):
    """Each link is a parent, a child and the 4x4 between them."""
    kind = "geometry_msgs/msg/TransformStamped"
    stamped = [pose_message(kind, 0, matrix, parent, child) for parent, child, matrix in links]
    return make("tf2_msgs/TFMessage", stamped)


def write_bag(path, storage, rows):
    """`storage` is MCAP, SQLITE3 or ros1. A row is a topic, a log time and a message, which may be
    given as its type and its CDR. Returns the bag's path."""
    if ros1 := storage == "ros1":
        path, noetic = path.with_suffix(".bag"), get_typestore(Stores.ROS1_NOETIC)
        tf = "geometry_msgs/TransformStamped[] transforms"
        noetic.register(get_types_from_msg(tf, "tf2_msgs/msg/TFMessage"))
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    connections = {}
    with writer:
        for topic, logged_ns, message in sorted(rows, key=lambda row: row[1]):
            kind, data = message if isinstance(message, tuple) else (message.__msgtype__, None)
            store = JAZZY if kind in JAZZY.types else typestore(kind)
            data = data or store.serialize_cdr(message, kind)
            if topic not in connections:
                types = noetic if ros1 else store
                connections[topic] = writer.add_connection(topic, kind, typestore=types)
            writer.write(
                connections[topic], logged_ns, store.cdr_to_ros1(data, kind) if ros1 else data
            )
    return path
