"""rosbag2's metadata.yaml: written as version 9, read in any version up to that."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from reeds_ros.errors import DataError
from reeds_ros.log.documents import read_yaml, yaml_text
from reeds_ros.log.messages import Definition
from reeds_ros.log.streams import MAX_STAMP_NS

METADATA_FILE = "metadata.yaml"
VERSION = 9
FOREVER = {"sec": 9223372036, "nsec": 854775807}  # as a QoS policy's duration


@dataclass(frozen=True)
class Topic:
    """A `latched` topic is transient-local, and its last message is repeated in every segment.

    `id` is its MCAP channel in all of the bag's segments.
    """

    id: int
    name: str
    type: str
    definition: Definition
    latched: bool


@dataclass
class FileFacts:
    """What rosbag2 says of one segment. It counts the repeats too."""

    name: str
    start_ns: int = MAX_STAMP_NS
    end_ns: int = 0
    counts: Counter[str] = field(default_factory=Counter)


def information(
    topics: Sequence[Topic], files: Sequence[FileFacts], custom: Mapping[str, str] | None = None
) -> dict[str, object]:
    """The value of the key rosbag2_bagfile_information."""
    counts = sum((file.counts for file in files), Counter[str]())
    start_ns = min(file.start_ns for file in files)
    return {
        "version": VERSION,
        "storage_identifier": "mcap",
        "duration": {"nanoseconds": max(0, max(file.end_ns for file in files) - start_ns)},
        "starting_time": {"nanoseconds_since_epoch": start_ns},
        "message_count": counts.total(),
        "topics_with_message_count": [
            {
                "topic_metadata": {
                    "name": topic.name,
                    "type": topic.type,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": _qos_profiles(topic.latched),
                    "type_description_hash": topic.definition.type_hash,
                },
                "message_count": counts[topic.name],
            }
            for topic in topics
        ],
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [file.name for file in files],
        "files": [
            {
                "path": file.name,
                "starting_time": {"nanoseconds_since_epoch": file.start_ns},
                "duration": {"nanoseconds": max(0, file.end_ns - file.start_ns)},
                "message_count": file.counts.total(),
            }
            for file in files
        ],
        "custom_data": custom,
        "ros_distro": "jazzy",
    }


@cache
def qos_text(latched: bool) -> str:
    """The form that an MCAP channel holds."""
    return yaml_text(_qos_profiles(latched)).rstrip()


def offers_latched(profiles: object) -> bool:
    """Whether all of a topic's stored QoS profiles, of any version, are transient-local."""
    durabilities = re.findall(r"durability'?: '?(\w+)", str(profiles))
    return bool(durabilities) and {*durabilities} <= {"transient_local", "1"}


def _qos_profiles(latched: bool) -> list[dict[str, object]]:
    # Each duration is a copy, or YAML would write an alias.
    profile: dict[str, object] = {
        "history": "keep_last",
        "depth": 1 if latched else 10,
        "reliability": "reliable",
        "durability": "transient_local" if latched else "volatile",
        "deadline": dict(FOREVER),
        "lifespan": dict(FOREVER),
        "liveliness": "automatic",
        "liveliness_lease_duration": dict(FOREVER),
        "avoid_ros_namespace_conventions": False,
    }
    return [profile]


class _TopicMetadata(BaseModel):
    name: str
    type: str
    offered_qos_profiles: object = None  # a list since version 9, and text before


class _TopicCount(BaseModel):
    topic_metadata: _TopicMetadata
    message_count: int


class Information(BaseModel):
    version: int
    storage_identifier: str
    topics_with_message_count: list[_TopicCount] | None
    relative_file_paths: list[str]
    compression_format: str | None = None
    compression_mode: str | None = None


class _Metadata(BaseModel):
    rosbag2_bagfile_information: Information


def read_information(folder: Path) -> Information:
    path = folder / METADATA_FILE
    found = read_yaml(path, _Metadata).rosbag2_bagfile_information
    if found.version > VERSION:
        raise DataError(path, f"has version {found.version}, and only up to {VERSION} is read")
    return found
