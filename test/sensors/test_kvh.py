import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kvh_frames import HEALTHY, frame, slow_crc

from reeds_ros.sensors.kvh import BAD_CRC, BAD_SELF_TEST, GARBAGE, Frames, Sample, SelfTest, crc

MANUAL = bytes.fromhex(
    "FE81FF55 37A96A6E 38586C1F B75BF862 BF803E78 BB650D28 3B0A37AC 77 3D 0028 4BFA34D8"
)


def test_the_crc_has_the_check_value_of_mpeg_2():
    assert crc(b"123456789") == slow_crc(b"123456789") == 0x0376E6E7


def test_the_manuals_example_decodes():
    (sample,) = Frames().feed(MANUAL)
    assert (sample.values[0], sample.values[3]) == pytest.approx((2.019593e-5, -1.001906))
    assert (sample.status, sample.sequence, sample.temperature) == (0x77, 61, 40)


def test_the_capture_gives_its_expected_values(captures):
    path = captures / "kvh-1775" / "kvh1750_format_a.bin"
    good, bad = json.loads(path.with_suffix(".expected.json").read_text())["frames"]
    assert (good.pop("crc_ok"), bad["crc_ok"]) == (True, False)
    *values, status, sequence, temperature = good.values()
    expected = Sample(tuple(values), status, sequence, temperature)
    assert Frames().feed(path.read_bytes()) == [expected, BAD_CRC]


def test_self_tests_are_read_between_samples():
    failed, long = bytes.fromhex("FE8100AA 7F7E7F7F7F7F 22"), bytes.fromhex("FE8100AB" + "7F" * 8)
    data = HEALTHY + frame(0) + failed + long + b"\x22" + HEALTHY[:-1] + b"\0"
    healthy, sample, second, third, broken = Frames().feed(data)
    assert (healthy.passed, second.passed, third.passed) == (True, False, True)
    assert (sample.sequence, broken) == (0, BAD_SELF_TEST)


def test_each_fault_is_counted_once_and_the_next_frame_is_found():
    data = b"x" * 99 + frame(0) + frame(1)[:20] + frame(2) + frame(3)[:-1] + b"?" + frame(4)
    frames = Frames()
    pieces = [piece for byte in data for piece in frames.feed(bytes([byte]))]
    found = [piece if isinstance(piece, str) else piece.sequence for piece in pieces]
    assert found == [GARBAGE, 0, BAD_CRC, 2, BAD_CRC, 4]


WHOLE = st.builds(frame, st.integers(0, 127), st.sampled_from("ABC"))
NOISE = st.one_of(
    st.binary(max_size=50),
    st.integers(1, 34).map(lambda size: MANUAL[:size]),
    st.integers(0, 287).map(lambda bit: (int.from_bytes(MANUAL) ^ 1 << bit).to_bytes(36)),
)


@given(st.lists(st.tuples(NOISE, WHOLE), max_size=10), st.lists(st.integers(0, 800)))
def test_exactly_the_whole_frames_are_found_among_any_noise_however_it_is_cut(parts, cuts):
    data = b"".join(noise + whole for noise, whole in parts) + bytes(40)
    frames, edges = Frames(), [0, *sorted(cuts), 9999]
    pieces = [piece for start, end in pairwise(edges) for piece in frames.feed(data[start:end])]
    assert pieces == Frames().feed(data)
    samples = [piece for piece in pieces if not isinstance(piece, str | SelfTest)]
    assert samples == [Frames().feed(whole)[0] for _, whole in parts]
