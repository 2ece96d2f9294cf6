from codecs import BOM_UTF8
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from marine import (
    NOW_NS,
    POSITION,
    VOYAGE,
    ais_lines,
    can_frames,
    contents,
    cut,
    expected,
    id_of,
    imported,
    mutated,
)

from reeds_ros.drivers import log_clock
from reeds_ros.drivers.captured_text import nmea0183_capture, nmea2000_capture
from reeds_ros.drivers.sink import ClockSource
from reeds_ros.errors import UsageError
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors.nmea0183 import build_line

(AIS,) = ais_lines(POSITION)
WIND = build_line("WIMWV,323.2,R,2.5,N,A")
LOG = b"".join([AIS, build_line("GPZDA,221320,14,11,2023,00,00"), *ais_lines(VOYAGE), WIND])
DYNAMIC = bytes(range(26))
FRAMES = [*can_frames(127488, bytes(range(8))), *can_frames(127489, DYNAMIC)]
CANDUMP = b"".join(
    b"(1700000000.000000) can0 %08X#%b\n" % (id_of(x), x[8:].hex().encode()) for x in FRAMES
)
SAVED = {
    "CRLF": lambda lines: b"\r\n".join([*lines, b""]),
    "CR": lambda lines: b"\r".join([*lines, b""]),
    "no last line end": b"\n".join,
    "BOM": lambda lines: BOM_UTF8 + b"\n".join(lines),
    "blank lines": lambda lines: b"\n\n \t\n".join([b"", *lines, b""]),
    "spaces": lambda lines: b"".join(b"  %b \t\n" % line for line in lines),
    "comments": lambda lines: BOM_UTF8 + b"".join(b"# \xe5 %b\n%b\n" % (x, x) for x in lines),
}


def ns(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000) * 10**6


def stamps(sink, leaf="vessels"):
    return [nanoseconds(message.header.stamp) for message in sink.messages[f"/boat/{leaf}"]]


def gga(time):
    return build_line(f"GPGGA,{time},5310.81,N,00525.70,E,1,09,1.1,2.7,M,45.7,M,,")


def tag(text):
    return b"\\" + build_line(text).strip()[1:] + b"\\"


def assert_same(sink, clean):
    assert clean.all_bytes
    assert (sink.all_bytes, sink.rejected, sink.gaps) == (clean.all_bytes, {}, [])


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(
    ("capture", "log"), [(nmea0183_capture, LOG), (nmea2000_capture, CANDUMP)], ids=["0183", "2000"]
)
def test_a_log_is_the_same_however_it_was_saved(capture, log, form):
    saved = SAVED[form](log.splitlines())
    assert_same(imported(capture, *cut(saved, range(0, len(saved), 2))), imported(capture, log))


@pytest.mark.parametrize(
    "form",
    [
        b"2023-11-14T22:13:20Z %b",
        b"2023-11-14T23:13:20.000+01:00\t%b",
        b"[2023-11-14 23:13:20] %b",
        b"23:13:20.123 %b",
        b"1700000000.000 %b",
        b"1700000000000;N;%b",
        b"%b,b003669,1700000000",
        b'"%b"',
        tag("s:mast,c:1700000000") + b"%b",
        tag("c:1700000000000") + b"%b",
    ],
)
def test_sentences_are_found_between_what_loggers_add(form):
    saved = b"\n".join(form % line for line in LOG.splitlines())
    assert_same(imported(nmea0183_capture, saved), imported(nmea0183_capture, LOG))


def test_a_mixed_capture_gives_vessels_and_fixes_at_its_own_times(captures):
    path = captures / "ais/gpsd_ais_mixed.nmea"
    sink, wanted = imported(nmea0183_capture, contents(path)), expected(path)
    fixes, times_ns = sink.messages["/boat/fix"], stamps(sink, "fix")
    assert len(fixes) == wanted["good_by_address"]["$GPGGA"]
    assert len(sink.messages["/boat/raw"]) == wanted["non_empty_lines"] - wanted["ais"]["sentences"]
    for end, which in (0, "first"), (-1, "last"):
        rmc = wanted[which]["$GPRMC"]
        assert times_ns[end] == ns("{datestamp}T{timestamp}".format(**rmc["fields"]))
        assert fixes[end].latitude == pytest.approx(rmc["latitude_deg"], abs=1e-9)
    assert len(stamps(sink)) == 160
    assert stamps(sink) == sorted(stamps(sink))
    assert set(stamps(sink)) <= set(times_ns)
    assert [clock.source for _, clock in sink.clocks] == [ClockSource.GNSS]


def test_a_weather_capture_is_dated_by_zda_and_not_by_its_rmc_without_a_time(captures):
    sink = imported(nmea0183_capture, contents(captures / "weather/airmar_style_weather.nmea"))
    times_ns = stamps(sink, "wind")  # the last comes just before the last ZDA
    assert (times_ns[0], times_ns[-1]) == (ns("2022-08-18T17:09:48Z"), ns("2022-08-18T17:10:43Z"))


def test_a_time_of_day_is_dated_across_midnight_in_both_directions():
    date = build_line("GPZDA,000000,01,01,2024,00,00")
    sink = imported(nmea0183_capture, AIS, gga("235959"), AIS, date, AIS, gga("000001"), AIS)
    assert [(each - ns("2024-01-01T00:00Z")) / 1e9 for each in stamps(sink)] == [-1, -1, 0, 1]
    log = gga("235959") + AIS + gga("000001") + AIS
    sink = imported(nmea0183_capture, log, start_ns=ns("2023-12-31T23:00Z"))
    assert stamps(sink) == [ns("2023-12-31T23:59:59Z"), ns("2024-01-01T00:00:01Z")]


def test_the_date_of_a_receiver_without_a_fix_is_not_believed():
    searching = build_line("GPRMC,000012,V,,,,,,,010105,,,N")
    assert stamps(imported(nmea0183_capture, searching, LOG)) == [NOW_NS] * 2


def test_a_tag_block_outranks_gnss_unless_it_is_damaged():
    later, damaged = tag("c:1700000100"), tag("c:1700000200").replace(b"17", b"18")
    sink = imported(nmea0183_capture, later + AIS, LOG, damaged + AIS)
    assert stamps(sink) == [NOW_NS + 100 * 10**9] * 4


def test_datagrams_keep_their_arrival_and_need_no_line_end():
    sink = imported(nmea0183_capture, (NOW_NS + 1, AIS.strip()), (NOW_NS + 2, AIS.strip()))
    assert stamps(sink) == [NOW_NS + 1, NOW_NS + 2]


@pytest.mark.parametrize(
    ("log", "step_ns"),
    [
        (AIS + AIS, 10**7),
        (b"2020-01-01 10:00:00 " + AIS + b"2020-01-01 10:00:03 " + AIS, 3 * 10**9),
    ],
    ids=["no times", "local times"],
)
def test_a_log_without_utc_needs_a_start_and_says_that_its_clock_is_unknown(log, step_ns):
    with pytest.raises(UsageError, match="give the time of its start"):
        imported(nmea0183_capture, log)
    sink = imported(nmea0183_capture, b"A title\n", log, start_ns=NOW_NS)
    assert stamps(sink) == [NOW_NS, NOW_NS + step_ns]
    assert [clock.source for _, clock in sink.clocks] == [ClockSource.UNKNOWN]


def test_a_time_that_comes_after_the_look_ahead_takes_over(monkeypatch):
    monkeypatch.setattr(log_clock, "LOOK_AHEAD_LINES", 1)
    sink = imported(nmea0183_capture, LOG, start_ns=10**18)
    assert stamps(sink) == [10**18, NOW_NS]
    assert [clock.source for _, clock in sink.clocks] == [ClockSource.UNKNOWN, ClockSource.GNSS]


@pytest.mark.parametrize("capture", [nmea0183_capture, nmea2000_capture])
def test_a_file_of_something_else_is_only_counted(capture):
    sink = imported(capture, b"time,price\n12,$3\n\xff\x00\n")
    assert (sink.all_bytes, sink.rejected.total(), sink.clocks) == (b"", 3, [])


def spaced(data, separator=b" "):
    return data.hex(separator).upper().encode()


@pytest.mark.parametrize(
    "log",
    [
        [b" (1700000000.000000)  can0  %08X   [8]  %b" % (id_of(x), spaced(x[8:])) for x in FRAMES],
        [
            b"(2023-11-14 23:13:20.000000)" + line.partition(b")")[2]
            for line in CANDUMP.splitlines()
        ],
        [b"(000.500000)" + line.partition(b")")[2] for line in CANDUMP.splitlines()],
        [
            b"2023-11-14-22:13:20.000,3,%d,7,255,8,%b"
            % (id_of(x) >> 8 & 0x1FFFF, spaced(x[8:], b","))
            for x in FRAMES
        ],
        [
            b"2023-11-14T22:13:20.000Z,3,127488,7,255,8," + spaced(DYNAMIC[:8], b","),
            b"2023-11-14T22:13:20.000Z,3,127489,7,255,26," + spaced(DYNAMIC, b","),
        ],
        [
            b"A221320.000 07FF3 1F20%d %b" % (n, x.hex().encode())
            for n, x in enumerate([DYNAMIC[:8], DYNAMIC])
        ],
    ],
    ids=["candump -ta", "candump -tA", "candump -tz", "canboat frames", "canboat", "Actisense"],
)
def test_every_nmea2000_format_gives_what_the_frames_give(log):
    frames = imported(nmea2000_capture, *((NOW_NS, frame) for frame in FRAMES))
    assert stamps(frames, "engine") == [NOW_NS] * 2
    assert_same(imported(nmea2000_capture, b"\n".join(log), start_ns=NOW_NS), frames)


@pytest.mark.parametrize("separator", [b";", b"\t", b", ", b'","'])
def test_a_canboat_log_may_have_been_through_a_spreadsheet(separator):
    log = b"2023-11-14T22:13:20.000Z,3,127489,7,255,26," + spaced(DYNAMIC, b",")
    saved = log.replace(b",", separator) + separator
    assert_same(imported(nmea2000_capture, saved), imported(nmea2000_capture, log))


def test_an_nmea2000_log_keeps_its_times_to_the_microsecond():
    sink = imported(nmea2000_capture, CANDUMP.replace(b".000000", b".869188"))
    assert stamps(sink, "engine")[0] == NOW_NS + 869_188_000


def test_cut_and_foreign_nmea2000_records_are_counted():
    first = CANDUMP.splitlines()[0]
    others = [b"can0 123#00", b"can0 20000004#0004000000000000", b"can0 0DF20007 [8] 00 01"]
    sink = imported(nmea2000_capture, b"\n".join([first[:-2], first[:-1], first + first, *others]))
    assert (sink.all_bytes, sink.rejected.total()) == (b"", 6)


@given(st.data(), st.lists(st.integers(0, 1000)))
@pytest.mark.parametrize(
    ("capture", "log"),
    [
        (
            nmea0183_capture,
            LOG + gga("221321") + b"2023-11-14T22:13:22Z " + AIS + tag("c:1700000003") + AIS,
        ),
        (
            nmea2000_capture,
            CANDUMP + b"2023-11-14T22:13:20.000Z,3,127489,7,255,26," + spaced(DYNAMIC, b","),
        ),
    ],
    ids=["0183", "2000"],
)
def test_a_mutated_log_is_survived_however_it_is_cut(capture, log, data, places):
    damaged = data.draw(mutated(log))
    whole = imported(capture, damaged, start_ns=NOW_NS)
    pieces = imported(capture, *cut(damaged, places), start_ns=NOW_NS)
    assert (pieces.all_bytes, pieces.rejected) == (whole.all_bytes, whole.rejected)
