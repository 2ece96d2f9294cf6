import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.lending import protocol
from reeds_ros.lending.channel import (
    PACKET_BYTES,
    Channel,
    ClosedError,
    DeadlineError,
    Envelope,
    ProtocolError,
    socket_pair,
)


@pytest.fixture
def ends():
    near, far = socket_pair()
    with near, far:
        yield near, far


@pytest.mark.parametrize("size", [0, PACKET_BYTES - 9, PACKET_BYTES - 8, PACKET_BYTES - 7, 3 << 20])
def test_a_message_of_any_size_arrives_whole(ends, size):
    near, far = (Channel(end, 10) for end in ends)
    body = os.urandom(size)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(near.send, 7, body)
        assert far.receive() == Envelope(7, body)


@pytest.mark.parametrize(
    "sizes", [(), (3, 0, 5), (PACKET_BYTES - 8, PACKET_BYTES), (1, 200_000, 7)]
)
def test_parts_arrive_as_one_message(ends, sizes):
    near, far = (Channel(end, 10) for end in ends)
    parts = list(map(os.urandom, sizes))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (near.send_parts(7, parts), near.send(8)))
        assert [far.receive(), far.receive()] == [Envelope(7, b"".join(parts)), Envelope(8, b"")]


def test_a_stamp_is_of_the_sending_and_leaves_no_room_for_descriptors(ends):
    near, far = Channel(ends[0], 10), Channel(ends[1], 10, stamped=True)
    before_ns = time.time_ns()
    near.send(1, fd=near.fileno())
    after_ns, open_files = time.time_ns(), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    assert before_ns <= far.receive().sent_ns <= after_ns
    assert len(os.listdir("/proc/self/fd")) == open_files  # noqa: PTH208


def test_every_wait_ends(ends):
    channel = Channel(ends[0], 0.05)
    with pytest.raises(DeadlineError):
        channel.receive()
    with pytest.raises(DeadlineError):
        channel.send(1, bytes(1 << 24))
    ends[1].close()
    with pytest.raises(ClosedError):
        channel.receive()


@pytest.mark.parametrize(
    "packet",
    [b"abc", struct.pack("<II", 1, 2**32 - 1), struct.pack("<II", 1, 2) + b"abc", bytes(70_000)],
    ids=["short", "huge", "long", "oversized"],
)
def test_a_malformed_packet_is_refused(ends, packet):
    ends[1].send(packet)
    with pytest.raises(ProtocolError):
        Channel(ends[0], 10).receive()


@given(st.lists(st.tuples(st.text("abc/", max_size=20), st.binary(max_size=50)), max_size=5))
def test_outputs_come_back_as_packed(outputs):
    packed = b"".join(part for each in outputs for part in protocol.output_parts(*each))
    assert protocol.unpack_outputs(packed) == tuple(outputs)


@given(st.lists(st.sampled_from([b"\0", b"\0\0\0", b"\1", b"\3", b"\xff"]), max_size=30))
def test_garbage_is_refused_or_accounted_for_to_the_byte(pieces):
    body = b"".join(pieces)
    with suppress(ProtocolError):
        _, releases, packed = protocol.unpack_done(body)
        outputs = protocol.unpack_outputs(packed)
        assert 12 + 8 * len(list(releases)) + len(packed) == len(body)
        assert sum(8 + len(name) + len(data) for name, data in outputs) == len(packed)
