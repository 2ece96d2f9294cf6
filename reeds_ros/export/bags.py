"""Writes an export's messages as a bag for Jazzy or Humble, or as one MCAP file to look at."""

import sqlite3
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Final

from rosbags import interfaces
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from reeds_ros.errors import DataError
from reeds_ros.export.contents import Contents
from reeds_ros.export.selection import Selection
from reeds_ros.log import Run, Stream, messages
from reeds_ros.log.bag_metadata import FOREVER
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.foreign_types import MSG_ENCODINGS
from reeds_ros.log.mcap_writer import McapWriter
from reeds_ros.log.messages import Definition

ROS_DISTROS = {"jazzy": Stores.ROS2_JAZZY, "humble": Stores.ROS2_HUMBLE}
_LAST_VERSION_WITH_QOS_AS_TEXT: Final = 8


def write_bag(selection: Selection, folder: Path) -> None:
    distro = selection.request.ros_distro or "jazzy"
    contents = Contents(selection, partial(_standard, selection.run, distro), preview=False)
    if distro == "jazzy":
        _write_mcap_bag(contents, folder)
        return
    try:
        _write_sqlite_bag(contents, folder)
    except sqlite3.Error as error:
        raise DataError(folder.name, f"cannot be written: {error}") from error


def write_preview(selection: Selection, path: Path) -> None:
    """Viewers read any type from its schema, so every small stream is kept."""
    contents = Contents(selection, partial(_definition, selection.run, ROS_DISTROS), preview=True)
    file, counts = McapWriter(path), Counter[str]()
    for topic, row in contents.rows():
        counts[topic.name] += 1
        file.write(topic, row.log_time_ns, counts[topic.name], [row.data])
    file.close()


def _definition(run: Run, distros: Collection[str], stream: Stream) -> Definition:
    """The bag's own, or else that of the first of `distros` that fits. Raises ValueError."""
    kind = stream.type
    if (stored := run._definition(kind)) and stored.encoding in MSG_ENCODINGS:
        return messages.definition_in(run._store(kind), kind)
    first = next(run.messages([stream.topic]))
    stores = [store for store in map(_store_of, distros) if kind in store.types]
    for store in stores or [run._store(kind)]:
        with suppress(ValueError):
            messages.deserialize_with(store, first.data, kind)
            return messages.definition_in(store, kind)
    whose = " or ".join(f"{distro.title()}'s" for distro in distros)
    raise ValueError(f"the bag does not define its {kind}, and the bytes do not fit {whose}")


def _standard(run: Run, distro: str, stream: Stream) -> Definition:
    """Raises ValueError if the distribution could not read the stream."""
    kind, stored, name = stream.type, _definition(run, [distro], stream), distro.title()
    if kind.startswith(("vision_msgs/", "velodyne_msgs/")) and messages.typestore(kind):
        type_hash = messages.definition(kind).type_hash  # the same in both
    elif kind in _store_of(distro).types:
        type_hash = _store_of(distro).hash_rihs01(kind)
    else:
        raise ValueError(f"not a standard message of {name}; a preview keeps it")
    if stored.type_hash != type_hash:
        raise ValueError(f"its {kind} has other fields than {name}'s; a preview keeps it")
    return stored


@cache
def _store_of(distro: str) -> Typestore:
    return get_typestore(ROS_DISTROS[distro])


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
