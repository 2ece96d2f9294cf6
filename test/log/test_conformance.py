"""Every kind of bag that we write, against bags that rosbag2 wrote and readers of others."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
import recorded_runs
import yaml
import zstandard
from log_fixtures import write_run
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from small_runs import Evaluation, camera_run

from reeds_ros.cli import main
from reeds_ros.log import messages
from reeds_ros.log.bag_metadata import qos_text
from reeds_ros.simulation import simulate

KINDS = ["simulated", "recorded", "outputs", "exported"]


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    """By kind: the folders of some bags."""
    top = tmp_path_factory.mktemp("kinds")
    simulate(top / "simulated", seconds=0.2, seed=0, sensors=["lidar", "gnss", "imu", "weather"])
    recorded_runs.record(recorded_runs.begin(top / "recorded")).close()
    Evaluation(camera_run(top / "run", 5), top / "outputs", {"a": "Honest"})
    source = str(write_run(top / "source"))
    assert main(["export", source, str(top / "exported"), "--with-truth"]) == 0
    assert main(["export", source, str(top / "humble"), "--ros-distro", "humble"]) == 0
    found = {k: [p.parent for p in (top / k).rglob("metadata.yaml")] for k in (*KINDS, "humble")}
    assert all(found.values())
    return found


@pytest.fixture(scope="module")
def real_file(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "part_0.mcap"
    with zstandard.open(data / "bags/zstd_file_mcap/part_0.mcap.zstd") as file:
        path.write_bytes(file.read())
    return path


def information(folder):
    return yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]


def shape(value):
    """The keys in order, and the types of the values. A list's items must all be alike."""
    if isinstance(value, dict):
        return tuple((key, shape(each)) for key, each in value.items())
    return frozenset(map(shape, value)) if isinstance(value, list) else type(value)


def declared(described):
    topics = described["topics_with_message_count"]
    return Counter({each["topic_metadata"]["name"]: each["message_count"] for each in topics})


def opened(path):
    """The header, the summary, the last metadata record and the counts that `mcap` reads."""
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        counts = Counter(channel.topic for _, channel, _ in reader.iter_messages())
        return reader.get_header(), reader.get_summary(), [*reader.iter_metadata()][-1:], counts


def hash_of(schema):
    """From the schema's text alone, so it must hold every type that it depends on."""
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(schema.data.decode(), schema.name))
    return store.hash_rihs01(schema.name)


@pytest.mark.parametrize("kind", [*KINDS, "humble"])
def test_rosbags_parses_every_declared_message(bags, kind):
    for folder in bags[kind]:
        with AnyReader([folder]) as reader:
            rows = reader.messages()
            counts = Counter(c.topic for c, _, raw in rows if reader.deserialize(raw, c.msgtype))
        assert counts == declared(information(folder))
        assert counts.total() == information(folder)["message_count"] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_mcap_reads_every_declared_message_and_each_file_agrees_with_the_folder(bags, kind):
    for folder in bags[kind]:
        described, total = information(folder), Counter()
        topics = [each["topic_metadata"] for each in described["topics_with_message_count"]]
        assert described["relative_file_paths"] == [each["path"] for each in described["files"]]
        for file in described["files"]:
            _, summary, (record,), counts = opened(folder / file["path"])
            own, facts = yaml.safe_load(record.metadata["serialized_metadata"]), summary.statistics
            assert (own["files"], declared(own)) == ([file], counts)
            assert file["message_count"] == facts.message_count == counts.total()
            assert file["starting_time"]["nanoseconds_since_epoch"] == facts.message_start_time
            span_ns = facts.message_end_time - facts.message_start_time
            assert file["duration"]["nanoseconds"] == span_ns
            for channel in summary.channels.values():
                schema = summary.schemas[channel.schema_id]
                assert {
                    "name": channel.topic,
                    "type": schema.name,
                    "serialization_format": channel.message_encoding,
                    "offered_qos_profiles": yaml.safe_load(
                        channel.metadata["offered_qos_profiles"]
                    ),
                    "type_description_hash": channel.metadata["topic_type_hash"],
                } in topics
                generated = json.loads(Path(sys.prefix, "share", f"{schema.name}.json").read_text())
                hashes = {
                    each["type_name"]: each["hash_string"] for each in generated["type_hashes"]
                }
                assert channel.metadata["topic_type_hash"] == hash_of(schema) == hashes[schema.name]
            total += counts
        assert total == declared(described)


@pytest.mark.parametrize("kind", KINDS)
def test_keys_and_types_are_those_of_real_version_9_bags(bags, kind, data, real_file):
    real_header, real_summary, (real_record,), _ = opened(real_file)
    for folder in bags[kind]:
        described = information(folder)
        assert {type(each) for each in described["custom_data"].values()} == {str}
        for name in ("zstd_file_mcap", "zstd_file_sqlite"):
            real = information(data / "bags" / name)
            assert shape(described | {"custom_data": None}) == shape(real)
            assert described["version"] == real["version"]
        for path in folder.glob("*.mcap"):
            header, summary, (record,), _ = opened(path)
            assert (header.profile, record.name) == (real_header.profile, real_record.name)
            assert shape(record.metadata) == shape(real_record.metadata)
            ours, real = (each.metadata["serialized_metadata"] for each in (record, real_record))
            assert shape(yaml.safe_load(ours)) == shape(yaml.safe_load(real))
            ours, real = (
                {
                    (c.message_encoding, each.schemas[c.schema_id].encoding, *sorted(c.metadata))
                    for c in each.channels.values()
                }
                for each in (summary, real_summary)
            )
            assert ours == real


def test_a_bag_for_humble_has_every_key_of_a_real_version_5_bag(bags, data):
    def keys(value, path=()):
        if isinstance(value, dict):
            return {found for key, each in value.items() for found in keys(each, (*path, key))}
        return keys(value[0], path) if isinstance(value, list) else {(path, type(value))}

    def profiles(described):
        topics = (each["topic_metadata"] for each in described["topics_with_message_count"])
        return {each["name"]: yaml.safe_load(each["offered_qos_profiles"]) for each in topics}

    ours, real = information(*bags["humble"]), information(data / "bags/velodyne_vlp16_packets")
    assert keys(ours) >= keys(real)
    assert ours["storage_identifier"] == real["storage_identifier"]
    real_profiles = profiles(information(data / "bags/service_events_mcap"))
    latched = "/test_service1/_service_event"
    for name, (profile,) in profiles(ours).items():
        theirs = real_profiles[latched if name == "/tf_static" else "/test_topic1"][0]
        assert keys(profile) == keys(theirs)
        for policy in ("reliability", "durability", "liveliness", "deadline", "lifespan"):
            assert profile[policy] == theirs[policy]


def test_qos_strings_are_those_of_a_real_bag_letter_for_letter(data):
    channels = opened(data / "bags/nav2_turtlebot.mcap")[1].channels.values()
    real = {channel.topic: channel.metadata["offered_qos_profiles"] for channel in channels}
    assert (qos_text(False), qos_text(True)) == (real["/odom"], real["/tf_static"])


def test_schemas_and_hashes_are_those_that_real_bags_store(data, real_file):
    def fields(text, name):
        return {name: each[1] for name, each in get_types_from_msg(text, name).items()}

    compared = set()
    for path in (real_file, data / "bags/nav2_turtlebot.mcap"):
        summary = opened(path)[1]
        for channel in summary.channels.values():
            schema = summary.schemas[channel.schema_id]
            if not schema.name.startswith("rosbag2_interfaces/"):  # which only a recorder writes
                ours = messages.definition(schema.name)
                assert ours.type_hash == channel.metadata["topic_type_hash"]
                assert fields(ours.text, schema.name) == fields(schema.data.decode(), schema.name)
                compared.add(schema.name)
    assert len(compared) == 4
