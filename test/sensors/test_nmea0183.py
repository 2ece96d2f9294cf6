import math

import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from marine import cut, expected, mutated, with_good_checksum

from reeds_ros.sensors import nmea0183
from reeds_ros.sensors.nmea0183 import Lines, build_line, end_datagram, parse_line

WIND = b"$WIMWV,323.2,R,2.5,N,A*24"
CAUSES = {nmea0183.NOT_A_SENTENCE, nmea0183.NO_CHECKSUM, nmea0183.WRONG_CHECKSUM, nmea0183.TOO_LONG}


def test_a_sentence_has_its_kind_and_fields():
    sentence = parse_line(b"\\s:station,c:1700000000*00\\" + WIND + b" ")
    assert (sentence.line, sentence.address, sentence.kind) == (WIND, "WIMWV", "MWV")
    assert sentence.fields == ["323.2", "R", "2.5", "N", "A"]
    assert sentence.number(0) == 323.2
    assert math.isnan(sentence.number(9))
    assert parse_line(build_line("PASHR,1")).kind == "PASHR"
    assert "323" not in repr(sentence)


@pytest.mark.parametrize("text", ["nan", "inf", "1e5", "1_0", "1.2.3", "-"])
def test_only_plain_decimals_are_numbers(text):
    with pytest.raises(ValueError, match=r"^malformed number$"):
        parse_line(build_line(f"WIMWV,{text}")).number(0)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (WIND[:-1] + b"5", nmea0183.WRONG_CHECKSUM),
        (WIND[:-3], nmea0183.NO_CHECKSUM),
        (WIND[1:], nmea0183.NOT_A_SENTENCE),
        (WIND + WIND, nmea0183.NOT_A_SENTENCE),
        (with_good_checksum(WIND[:12] + b"!AIVDM,1,1,,A,13,0*00"), nmea0183.NOT_A_SENTENCE),
        (build_line("WIMWV," + "0" * 2000), nmea0183.TOO_LONG),
    ],
)
def test_a_bad_line_is_refused_with_a_fixed_cause(line, cause):
    with pytest.raises(ValueError, match=f"^{cause}$"):
        parse_line(line)


def test_every_capture_has_the_expected_sentences(captures):
    paths = sorted(captures.glob("*/*.nmea"))
    assert len(paths) >= 6
    for path in paths:
        lines, good = Lines().feed(path.read_bytes() + b"\n"), {}
        for line in lines:
            try:
                sentence = parse_line(line)
            except ValueError:
                continue
            address = line[:1].decode() + sentence.address
            good[address] = good.get(address, 0) + 1
            if sentence.kind in ("MDA", "GGA", "XDR"):
                assert sentence.fields == pynmea2.parse(line.decode(), check=True).data
        wanted = expected(path)
        assert (len(lines), good) == (wanted["non_empty_lines"], wanted["good_by_address"])


def test_an_endless_line_is_held_within_bounds_and_refused_once():
    lines = Lines()
    assert not any(lines.feed(b"x" * 10_000) for _ in range(100))
    long, good = lines.feed(b"\r" + WIND + b"\n")
    assert (len(long), good) == (nmea0183.MAX_LINE_BYTES + 1, WIND)


def test_a_datagram_is_ended_only_after_a_checksum():
    assert end_datagram(WIND) == WIND + b"\n"
    for data in WIND[:-1], WIND + b"\r\n", WIND + b"\r\n\\c:1700000000*00":
        assert end_datagram(data) == data


@given(mutated((WIND + b"\r\n") * 5), st.lists(st.integers(0, 200)))
def test_lines_do_not_depend_on_the_cuts_and_fail_only_with_fixed_causes(data, places):
    lines = Lines()
    found = [line for piece in cut(data, places) for line in lines.feed(piece)] + lines.finish()
    assert found == [line for line in data.splitlines() if line.strip()]
    causes = set()
    for line in found:
        try:
            assert parse_line(line).line in line
        except ValueError as error:
            causes.add(str(error))
    assert causes <= CAUSES
