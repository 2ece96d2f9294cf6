"""Writes an export's messages as a bag for Jazzy or Humble, or as one MCAP file to look at."""

import sqlite3
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Final

from rosbags import interfaces
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from reeds_ros.errors import DataError
from reeds_ros.export.contents import Contents
from reeds_ros.export.selection import Selection
from reeds_ros.log import messages
from reeds_ros.log.bag_metadata import FOREVER
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import Definition

ROS_DISTROS = {"jazzy": Stores.ROS2_JAZZY, "humble": Stores.ROS2_HUMBLE}
_LAST_VERSION_WITH_QOS_AS_TEXT: Final = 8


def write_bag(selection: Selection, folder: Path) -> None:
    distro = selection.request.ros_distro or "jazzy"
    refusal = partial(_why_not_standard, get_typestore(ROS_DISTROS[distro]), distro.title())
    contents = Contents(selection, refusal, preview=False)
    if distro == "jazzy":
        _write_mcap_bag(contents, folder)
        return
    try:
        _write_sqlite_bag(contents, folder)
    except sqlite3.Error as error:
        raise DataError(folder.name, f"cannot be written: {error}") from error


def write_preview(selection: Selection, path: Path) -> None:
    """Viewers read any type from its schema, so every small stream is kept."""
    contents = Contents(selection, lambda *_: None, preview=True)
    file, counts = McapWriter(path), Counter[str]()
    for topic, row in contents.rows():
        counts[topic.name] += 1
        file.write(topic, row.log_time_ns, counts[topic.name], [row.data])
    file.close()


def _why_not_standard(
    standard: Typestore, distro: str, type_name: str, stored: Definition
) -> str | None:
    if type_name.startswith(("vision_msgs/", "velodyne_msgs/")) and messages.typestore(type_name):
        type_hash = messages.definition(type_name).type_hash  # the same in both
    elif type_name in standard.types:
        type_hash = standard.hash_rihs01(type_name)
    else:
        return f"not a standard message of {distro}; a preview keeps it"
    if stored.type_hash != type_hash:
        return f"its {type_name} has other fields than {distro}'s; a preview keeps it"
    return None


def _write_mcap_bag(contents: Contents, folder: Path) -> None:
    with BagWriter(folder) as bag:
        for each in contents.topics.values():
            bag.add_stream(each.name, each.type, latched=each.latched, definition=each.definition)
        for topic, row in contents.rows():
            bag.write(topic.name, topic.type, row.log_time_ns, row.data)


def _write_sqlite_bag(contents: Contents, folder: Path) -> None:
    """Humble reads MCAP only with a plugin that is installed apart."""
    with Writer(folder, version=_LAST_VERSION_WITH_QOS_AS_TEXT) as bag:
        connections = {
            topic.name: bag.add_connection(
                topic.name,
                topic.type,
                msgdef=topic.definition.text,
                rihs01=topic.definition.type_hash,
                offered_qos_profiles=[_qos(latched=topic.latched)],
            )
            for topic in contents.topics.values()
        }
        for topic, row in contents.rows():
            bag.write(connections[topic.name], row.log_time_ns, row.data)


def _qos(*, latched: bool) -> interfaces.Qos:
    durability, forever = interfaces.QosDurability, interfaces.QosTime(**FOREVER)
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=1 if latched else 10,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=durability.TRANSIENT_LOCAL if latched else durability.VOLATILE,
        deadline=forever,
        lifespan=forever,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=forever,
        avoid_ros_namespace_conventions=False,
    )
