import math
import termios

import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import poll_until
from marine import NOW_NS, cut, expected, heard, make, mutated, values, wire, with_good_checksum
from pydantic import ValidationError

from reeds_ros.drivers import airmar
from reeds_ros.drivers.driver import Context
from reeds_ros.sensors.nmea0183 import build_line

CAPTURE = "weather/airmar_style_weather.nmea"
KNOT_M_S = 1852 / 3600
MDA = build_line("WIMDA,29.884,I,1.012,B,32.1,C,,,12.8,,0.0,C,243.3,T,241.1,M,2.5,N,1.3,M")
APPARENT, TRUE_BOW, WATER_BOW, TRUE_ENU, MAGNETIC_ENU = range(5)


def said(*bodies):
    return heard("airmar", *map(build_line, bodies))


def assert_wind(wind, reference, knots, anticlockwise_deg):
    assert (wind.reference, wind.speed_m_s) == (reference, pytest.approx(float(knots) * KNOT_M_S))
    assert math.remainder(
        wind.from_rad - math.radians(anticlockwise_deg), math.tau
    ) == pytest.approx(0)
    assert abs(wind.from_rad) <= math.pi


@pytest.mark.parametrize(("which", "end"), [("first", 0), ("last", -1)])
def test_the_capture_gives_its_expected_values(captures, which, end):
    wanted = expected(captures / CAPTURE)
    sink = heard("airmar", (captures / CAPTURE).read_bytes())
    raw = [bytes(message.data).decode() for message in sink.messages["/boat/raw"]]
    assert len(raw) == sum(wanted["good_by_address"].values())
    assert sink.rejected.total() == sink.lost("/boat/raw") == wanted["bad_or_missing_checksum"]
    for address, sentence in wanted[which].items():
        assert [line for line in raw if line.startswith(address)][end] == sentence["line"]

    def of(source, stream="wind", reference=None):
        messages = [each for each in sink.messages[f"/boat/{stream}"] if each.source == source]
        return [each for each in messages if reference in (None, getattr(each, "reference", 0))][
            end
        ]

    fields = {address[1:]: sentence["fields"] for address, sentence in wanted[which].items()}
    mda, mwv, vwr = fields["WIMDA"], fields["WIMWV"], fields["WIVWR"]
    for stream, name, value in [
        ("pressure", "fluid_pressure", float(mda["b_pressure_bar"]) * 1e5),
        ("temperature", "temperature", float(mda["air_temp"])),
        ("humidity", "relative_humidity", float(mda["rel_humidity"]) / 100),
    ]:
        assert len(sink.messages[f"/boat/{stream}"]) == wanted["good_by_address"]["$WIMDA"]
        assert getattr(sink.messages[f"/boat/{stream}"][end], name) == pytest.approx(value)
    assert values(of("WIMDA", "readings")) == {"dew_point_k": float(mda["dew_point"]) + 273.15}
    for source in "WIMDA", "WIMWD":
        for reference, key in (TRUE_ENU, "direction_true"), (MAGNETIC_ENU, "direction_magnetic"):
            knots, angle_deg = fields[source]["wind_speed_knots"], float(fields[source][key])
            assert_wind(of(source, reference=reference), reference, knots, 90 - angle_deg)
    reference = {"R": APPARENT, "T": TRUE_BOW}[mwv["reference"]]
    assert_wind(of("WIMWV"), reference, mwv["wind_speed"], -float(mwv["wind_angle"]))
    assert vwr["l_r"] == "L"
    assert_wind(of("WIVWR"), APPARENT, vwr["wind_speed_kn"], vwr["deg_r"])
    for source in "WIXDR", "IIXDR":
        group = dict(zip(fields[source][3::4], fields[source][1::4], strict=False))
        found = values(of(source, "readings"))
        assert found["pitch_rad"] == pytest.approx(-math.radians(float(group["PTCH"])))
        assert found["roll_rad"] == pytest.approx(math.radians(float(group["ROLL"])))


def test_every_wind_of_the_capture_agrees_with_pynmea2(captures):
    lines = [x for x in (captures / CAPTURE).read_bytes().splitlines(True) if b"MWV" in x]
    for line, wind in zip(lines, heard("airmar", *lines).messages["/boat/wind"], strict=True):
        mwv = pynmea2.parse(line.decode())
        assert_wind(wind, "RT".index(mwv.reference), mwv.wind_speed, -float(mwv.wind_angle))


@pytest.mark.parametrize(
    ("body", "reference", "knots", "anticlockwise_deg"),
    [
        ("WIMWV,90,R,1.852,K,A", APPARENT, 1, -90),
        ("WIMWV,270,T,1852,M,A", TRUE_BOW, 3600, 90),
        ("WIVWR,30,R,,N,1852,M,,K", APPARENT, 3600, -30),
        ("WIVWT,30,L,4,N,,M,,K", WATER_BOW, 4, 30),
        ("WIMWD,0,T,,M,4,N,,M", TRUE_ENU, 4, 90),
        ("WIMWD,,T,90,M,4,N,,M", MAGNETIC_ENU, 4, 0),
    ],
)
def test_each_reference_and_unit_of_wind(body, reference, knots, anticlockwise_deg):
    (wind,) = said(body).messages["/boat/wind"]
    assert_wind(wind, reference, knots, anticlockwise_deg)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("HCHDT,90,T", {"heading_enu_rad": 0}),
        ("HCHDG,92,2,W,5,E", {"magnetic_heading_enu_rad": 0}),
        ("TIROT,60,A", {"yaw_rate_rad_s": -math.radians(1)}),
        ("YXMTW,10,C", {"water_temperature_k": 283.15}),
        (
            "YXXDR,C,-5,C,WCHR,P,1.008,B,STNP",
            {"apparent_wind_chill_k": 268.15, "station_pressure_pa": 100800},
        ),
        ("YXXDR,C,20,C,CABIN,C,40,F,HINX,A,1,D,ROLL", {"roll_rad": math.radians(1)}),
    ],
)
def test_other_readings(body, wanted):
    (readings,) = said(body).messages["/boat/readings"]
    assert values(readings) == pytest.approx(wanted)


def test_empty_and_invalid_readings_are_only_stored_raw():
    sink = said("WIMWV,10,R,5,N,V", "WIMWD,,,,,,,,", "WIMDA" + "," * 20, "YXXDR", "TIROT,3,V")
    assert {topic: len(each) for topic, each in sink.messages.items()} == {"/boat/raw": 5}
    assert not sink.rejected


def test_pressure_in_inches_serves_where_there_is_none_in_bar():
    (pressure,) = said("WIMDA,29.92,I,,B").messages["/boat/pressure"]
    assert pressure.fluid_pressure == pytest.approx(101_321, abs=1)


@pytest.mark.parametrize(
    "bad", [MDA.replace(b"32.1", b"32.2"), with_good_checksum(MDA.replace(b"32.1", b"3.2.1"))]
)
def test_a_damaged_sentence_is_a_gap_in_each_stream_that_it_feeds(bad):
    sink, clean = heard("airmar", MDA, bad, MDA), heard("airmar", MDA, MDA, MDA)
    assert len(clean.messages) == 6
    for topic, produced in clean.messages.items():
        assert len(sink.messages[topic]) + sink.lost(topic) == len(produced)
    assert sink.rejected.total() == 1
    assert all(gap.estimated for gap in sink.gaps)


def test_a_line_of_no_known_kind_is_counted_without_a_gap():
    sink = heard("airmar", b"2.5,N,1.3,M*5A\r\n$PAMTT,boot\r\n", build_line("PAMTR,EN,1"))
    assert (sink.rejected.total(), sink.gaps) == (3, [])


@pytest.mark.parametrize("link", ["serial", "tcp"])
def test_the_capture_comes_through_a_real_link_after_sentences_are_enabled(captures, link):
    with wire(link) as device:
        driver = make("airmar", **device.settings, enable={"MDA": 1, "MWVR": 0.5})
        driver.connect()
        device.send((captures / CAPTURE).read_bytes())
        poll_until(driver, lambda: len(driver.sink.messages["/boat/raw"]) == 543)
        commands = device.received().decode().splitlines()
        driver.disconnect()
    assert [line[:-3] for line in commands] == ["$PAMTC,EN,MDA,1,10", "$PAMTC,EN,MWVR,1,5"]
    assert all(pynmea2.parse(line, check=True) for line in commands)
    assert len(driver.sink.messages["/boat/pressure"]) == 26
    assert not any(check.fix for check in driver.checks())


def test_a_probe_changes_nothing_and_misses_the_weather():
    with wire("serial") as device:
        driver = make("airmar", **device.settings, enable={"MWVR": 1})
        driver.context = Context(probing=True)
        driver.connect()
        device.write(build_line("WIMWV,90,R,1,N,A"))
        poll_until(driver, lambda: driver.good_lines)
        assert device.received() == b""
        driver.disconnect()
    assert "MDA" in list(driver.checks())[-1].fix


def test_both_baud_rates_are_tried_until_a_sentence_comes(monkeypatch):
    monkeypatch.setattr(airmar, "BAUD_TRIAL_S", 0.0)
    with wire("serial") as device:

        def speed():
            return termios.tcgetattr(device.end())[4]

        driver = make("airmar", **device.settings, try_both_bauds=True)
        driver.connect()
        assert speed() == termios.B4800
        device.write(b"\xf8\x00\x80 noise")
        assert not driver.poll()
        assert speed() == termios.B38400
        monkeypatch.setattr(airmar, "BAUD_TRIAL_S", 60.0)
        driver.disconnect()
        driver.connect()
        assert speed() == termios.B38400
        device.write(MDA)
        poll_until(driver, lambda: driver.good_lines)
        monkeypatch.setattr(airmar.time, "monotonic", lambda: math.inf)
        driver.poll()
        monkeypatch.undo()
        assert (speed(), driver.status()) == (termios.B38400, {"baud": "38400"})
        driver.disconnect()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"udp": "127.0.0.1:2000", "enable": {"MDA": 1}}, "no way back"),
        ({"tcp": "127.0.0.1:2000", "try_both_bauds": True}, "needs serial"),
        ({"serial": "port", "baud": 9600, "try_both_bauds": True}, "4800 or 38400"),
        ({"serial": "port", "enable": {"MDA,1*": 1}}, "pattern"),
        ({"serial": "port", "enable": {"MDA": 0}}, "0.1"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        airmar.AirmarSettings(**settings)


@given(st.data(), st.lists(st.integers(0, 1500)))
def test_a_mutated_capture_is_survived_however_it_is_cut(captures, data, places):
    damaged = data.draw(mutated((captures / CAPTURE).read_bytes()[:1500]))
    whole, pieces = heard("airmar", damaged), heard("airmar", *cut(damaged, places))
    assert (pieces.all_bytes, pieces.rejected) == (whole.all_bytes, whole.rejected)


@given(
    st.sampled_from(["MDA", "MWV", "MWD", "VWR", "VWT", "XDR", "HDG", "HDT", "ROT", "MTW", "GGA"]),
    st.lists(
        st.sampled_from(["", "1.5", "-", ".", "999999", "nan", *"RTLNMCDAB", "ROLL"]), max_size=21
    ),
)
def test_any_fields_are_stored_or_counted(kind, fields):
    driver = make("airmar", serial="unused")
    driver.feed(build_line(",".join([f"WI{kind}", *fields])), NOW_NS)
    assert len(driver.sink.messages["/boat/raw"]) + driver.sink.rejected.total() == 1
