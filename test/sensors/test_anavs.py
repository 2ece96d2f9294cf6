import math
import struct
from contextlib import suppress
from itertools import pairwise

import pytest
from anavs_frames import AIS, ECEF, NOON_NS, PLACE, framed, gga, solution
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.sensors import anavs
from reeds_ros.sensors.anavs import Frame, Splitter, read_solution
from reeds_ros.sensors.timescales import gps_to_utc_ns


def split(*reads):
    splitter = Splitter()
    return [piece for read in reads for piece in splitter.feed(read)] + splitter.feed(
        b"", last=True
    )


def test_the_framing_is_that_of_well_known_u_blox_messages():
    poll_version, set_five_hz = "b5620a0400000e34", "b56206080600c80001000100de6a"
    frames = [Frame(bytes.fromhex(each)) for each in (poll_version, set_five_hz)]
    assert split(b"".join(frame.data for frame in frames)) == frames


def test_gps_time_counts_from_1980_and_is_18_s_ahead():
    # Week 2048 began with the roll-over at 2019-04-06T23:59:42Z.
    assert gps_to_utc_ns(2048, 0.25) == 1_554_595_182_250_000_000
    read = read_solution(Frame(solution(0.008)))
    assert gps_to_utc_ns(read.week, read.seconds) == NOON_NS + 8_000_000


def test_a_longer_payload_with_sync_bytes_and_line_ends_in_it_is_one_frame():
    data = solution(tail=b"\xb5\x62\x02\xe0\x01\x00\r\n$!" * 20)
    assert split(*(bytes([byte]) for byte in data)) == [Frame(data)]
    assert read_solution(Frame(data)).position.height_m == 40


@pytest.mark.parametrize("after", [solution(), gga()])
def test_a_false_header_does_not_hold_up_what_follows(after):
    pieces = Splitter().feed(b"\xb5\x62\x02\xe0\x00\x20" + after)
    assert pieces[0] == anavs.BROKEN_FRAME
    assert pieces[-1] in (Frame(after), after.strip())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (framed(bytes(300), b"\x01\x07"), anavs.OTHER_FRAME),
        (framed(solution()[6:200]), anavs.WRONG_LAYOUT),
        (solution(week=0), anavs.NO_TIME),
        (solution(math.nan), anavs.NO_TIME),
        (solution(ecef=(2.0, *ECEF[1:])), anavs.WRONG_LAYOUT),
        (solution(place=(0, 90, 400)), anavs.WRONG_LAYOUT),
        (solution(place=(0, 450, 40)), anavs.WRONG_LAYOUT),
        (framed(solution()[6:31] + bytes(4) + solution()[31:-2]), anavs.WRONG_LAYOUT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_frames_that_are_no_good_solution_are_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_solution(Frame(data))


def test_a_height_above_the_sea_gives_way_to_the_one_from_ecef():
    read = read_solution(Frame(solution(place=(*PLACE[:2], 4.0))))
    assert (read.position.height_m, read.height_from_ecef) == (pytest.approx(40), True)


@pytest.mark.parametrize("nothing", [0.0, math.nan, math.inf])
def test_a_solution_may_have_no_position(nothing):
    read = read_solution(Frame(solution(place=[nothing] * 3, ecef=[nothing] * 3)))
    assert not read.position.is_known


GOOD = [solution(), solution(1, tail=bytes(range(256)))]
NOISE = st.one_of(
    st.binary(max_size=40),
    st.sampled_from([AIS, gga(), b"\xb5", b"\xb5\x62", b"\xb5\x62\x02\xe0\x09\x01"]),
    st.integers(1, 260).map(lambda size: solution(2)[:size]),
)


@given(st.lists(st.sampled_from(GOOD) | NOISE, max_size=12), st.lists(st.integers(0, 2000)))
def test_every_whole_frame_is_found_among_any_noise_however_it_is_cut(parts, cuts):
    data = b"".join(parts)
    edges = [0, *sorted(cuts), len(data)]
    pieces = split(*(data[start:end] for start, end in pairwise(edges)))
    found = [piece.data for piece in pieces if isinstance(piece, Frame) and piece.data in GOOD]
    assert found == [part for part in parts if part in GOOD]


@given(st.dictionaries(st.sampled_from([5, *range(25, 265, 8)]), st.floats()))
def test_any_numbers_give_a_place_on_earth_or_a_refusal(changes):
    payload = bytearray(solution()[6:-2])
    for offset, value in changes.items():
        struct.pack_into("<d", payload, offset, value)
    position = None
    with suppress(ValueError):
        position = read_solution(Frame(framed(bytes(payload)))).position
    assert not (position and (abs(position.latitude_deg) > 90 or math.isinf(position.height_m)))
