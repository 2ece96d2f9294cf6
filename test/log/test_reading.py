import os
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_fixtures import TEXT, TOPIC, contents, samples, stamp_ns, text, write_run

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.run_writer import create_run

LARGE = FrameFormat(320, 240, 10)


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "run"
    return write_run(path, numbers=range(100), frame_format=LARGE, segment_bytes=10**6)


@pytest.fixture
def reads(monkeypatch):
    """The file and size of each read of a segment."""
    seen, real = [], os.preadv

    def preadv(descriptor, buffers, offset):
        seen.append((Path(f"/proc/self/fd/{descriptor}").readlink().name, len(buffers[0])))
        return real(descriptor, buffers, offset)

    monkeypatch.setattr(os, "preadv", preadv)
    return seen


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.sampled_from("abc"), st.integers(0, 3), st.booleans()),
        max_size=40,
    ),
    st.sets(st.sampled_from("abc")),
    st.integers(0, 6),
    st.integers(0, 20),
)
def test_order_is_by_time_topic_and_stored_order_whatever_is_read(writes, topics, start, end):
    unit_ns, clocks, written = 400_000_000, {}, []
    with tempfile.TemporaryDirectory() as folder:
        with create_run(Path(folder) / "run", segment_bytes=50_000) as writer:
            for number, (bag, topic, wait, large) in enumerate(writes):
                clocks[bag, topic] = stamp = clocks.get((bag, topic), 0) + wait * unit_ns
                data = text(f"{number:<{40_000 if large else 1}}")
                writer.bag(bag).write(topic, TEXT, stamp, data)
                written.append((stamp, topic, bag, number, data))
        run = open_run(Path(folder) / "run")
        expected = [(stamp, topic, data) for stamp, topic, _, _, data in sorted(written)]
        assert contents(run.messages()) == expected
        topics &= run.streams.keys()
        span = (start * unit_ns, end * unit_ns)
        assert contents(run.messages(topics, *span)) == [
            row for row in expected if row[1] in topics and span[0] <= row[0] <= span[1]
        ]
        for topic in topics:
            assert list(run.stamps(topic, span[0])) == [
                row[0] for row in expected if row[1] == topic and row[0] >= span[0]
            ]


def test_a_run_states_its_facts(tmp_path):
    run = open_run(str(write_run(tmp_path / "run", simulated=True, run_id="0123")))
    assert (run.id, run.simulated, run.roles) == ("0123", True, {"camera": TOPIC})
    assert (run.start_ns, run.end_ns) == (stamp_ns(0), stamp_ns(19))
    assert list(run.streams) == ["/bow/camera_info", TOPIC, "/notes", "/tf_static"]
    assert run.deserialize(next(run.messages(["/notes"], stamp_ns(4)))).data == "note 4"
    with pytest.raises(UsageError, match="did you mean '/notes'"):
        run.messages(["/note"])


def test_bags_from_another_host_merge_by_copying(tmp_path):
    path = write_run(tmp_path / "run")
    before = open_run(path).revision
    with BagWriter(tmp_path / "mast") as bag:
        bag.write("/wind", TEXT, stamp_ns(3), text("calm"))
    shutil.copytree(tmp_path / "mast", path / "bags/mast")
    run = open_run(path)
    assert run.streams["/wind"].messages == 1
    assert run.revision != before


def test_opening_reads_no_segment_and_a_seek_reads_one(large_run, reads):
    run = open_run(large_run)
    assert reads == []
    assert next(run.messages([TOPIC], stamp_ns(77))).stamp_ns == stamp_ns(77)
    assert len({name for name, _ in reads}) == 1
    assert len([size for _, size in reads if size > 20_000]) == 1


def test_a_frame_is_one_read_and_other_topics_and_stamps_read_none(large_run, reads):
    run = open_run(large_run)
    assert len(list(run.stamps(TOPIC))) == 100
    assert len(list(run.messages(["/bow/camera_info", "/tf_static"]))) == 2
    assert max(size for _, size in reads) < 20_000
    sizes = [len(message.data) for message in run.messages([TOPIC])]
    assert len([size for _, size in reads if size > 20_000]) == len(sizes) == 100


def test_memory_is_recycled(large_run):
    run = open_run(large_run)
    tracemalloc.start()
    addresses = {np.frombuffer(m.data, np.uint8).ctypes.data for m in run.messages([TOPIC])}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(addresses) <= 3
    assert peak < 8 * len(next(run.messages([TOPIC])).data)


def test_data_stays_valid_while_any_view_of_it_is_held(large_run):
    run = open_run(large_run)
    held = []
    for message in run.messages([TOPIC]):
        view = run.deserialize(message).data[100:200]
        held.append((view, view.tobytes()))
    assert all(view.tobytes() == copy for view, copy in held)
    assert not held[0][0].flags.writeable


def test_an_abandoned_iterator_closes_its_files(large_run):
    def open_files():
        return [f for f in psutil.Process().open_files() if large_run in Path(f.path).parents]

    messages = open_run(large_run).messages()
    next(messages)
    assert open_files()
    del messages
    assert not open_files()


@pytest.mark.parametrize("plain", [False, True])
def test_a_seek_decodes_from_the_key_frame_before(tmp_path, plain):
    path = write_run(tmp_path / "run", codec="hevc")
    run = open_run(path / "bags/bow_image/segment_0.mcap" if plain else path)
    found = [run.key_frame_ns(TOPIC, ns) for ns in (0, stamp_ns(4), stamp_ns(4) + 1, stamp_ns(13))]
    assert found == [stamp_ns(0), stamp_ns(0), stamp_ns(5), stamp_ns(10)]
    frames = list(run.frames(TOPIC, stamp_ns(13) - 1, stamp_ns(16)))
    assert [frame.sequence for frame, _ in frames] == [13, 14, 15, 16]
    assert all(np.array_equal(pixels >> 6, samples(frame.sequence)) for frame, pixels in frames)
    assert list(run.frames(TOPIC, stamp_ns(20))) == []


def test_a_message_that_does_not_parse_is_named(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/notes", TEXT, 5, text("hello")[:-3])
    run = open_run(tmp_path / "bag")
    with pytest.raises(DataError, match=r"segment_0\.mcap, byte \d+ \(/notes at 5 ns\): .*String"):
        run.deserialize(next(run.messages()))


def test_a_newer_format_is_refused_and_unknown_keys_are_not(tmp_path):
    file = write_run(tmp_path / "run") / "run.yaml"
    file.write_text("\ufeff" + file.read_text() + "weather: fair\n", newline="\r\n")
    assert open_run(file.parent).roles == {"camera": TOPIC}
    file.write_text(file.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(DataError, match=r"run\.yaml: has format 2.*upgrade"):
        open_run(file.parent)
