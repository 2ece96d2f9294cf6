import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import poll_until
from marine import (
    MMSI,
    NOW_NS,
    POSITION,
    VOYAGE,
    ais_lines,
    cut,
    expected,
    extras,
    heard,
    make,
    mutated,
    wire,
    with_good_checksum,
)
from pyais.stream import FileReaderStream

from reeds_ros.drivers import vessels
from reeds_ros.drivers.driver import LinkError

TOPIC = "/boat/vessels"
KNOT_M_S = 0.514444
CAPTURES = ["ais/gpsd_ais_mixed.nmea", "ais/nais400.nmea"]


def reports(*lines):
    return heard("ais", *lines).messages[TOPIC]


def size(vessel):
    return vessel.to_bow_m, vessel.to_stern_m, vessel.to_port_m, vessel.to_starboard_m


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_gives_its_expected_values(captures, name):
    wanted = expected(captures / name)["ais"]
    sink = heard("ais", (captures / name).read_bytes())
    with FileReaderStream(str(captures / name)) as stream:
        decoded = [message.decode() for message in stream]
    assert Counter(str(each.msg_type) for each in decoded) == wanted["by_type"]
    kept = [m for m in decoded if m.msg_type not in (8, 15, 20) and getattr(m, "partno", 1)]
    pairs = list(zip(kept, sink.messages[TOPIC], strict=True))
    assert (
        len(pairs) + sink.rejected["AIS message of a kind that is not kept"] == wanted["messages"]
    )
    assert not sink.gaps

    moving = [v for m, v in pairs if m.msg_type in (1, 2, 3, 18) and not math.isnan(v.latitude_deg)]
    assert len(moving) == wanted["positions_of_types_1_2_3_18"]
    assert sum(v.latitude_deg for v in moving) == pytest.approx(wanted["sum_lat"], abs=1e-5)
    assert sum(v.longitude_deg for v in moving) == pytest.approx(wanted["sum_lon"], abs=1e-5)
    named = {(message.mmsi, vessel.pseudonym) for message, vessel in pairs}
    assert len(named) == len(dict(named)) == len({pseudonym for _, pseudonym in named})

    first_of_type = {str(message.msg_type): vessel for message, vessel in reversed(pairs)}
    for kind in first_of_type.keys() - {"5", "24"}:
        vessel, first = first_of_type[kind], wanted["first_by_type"][kind]
        assert (vessel.latitude_deg, vessel.longitude_deg) == (first["lat"], first["lon"])
        assert (vessel.fix_second, vessel.position_accurate) == (first["second"], first["accuracy"])
        speed_m_s = first.get("speed", math.nan) * KNOT_M_S
        assert vessel.speed_m_s == pytest.approx(speed_m_s, rel=1e-5, nan_ok=True)
        assert vessel.navigation_status == first.get("status", 15)
    vessel, first = first_of_type["5"], wanted["first_by_type"]["5"]
    assert size(vessel) == tuple(
        first[f"to_{side}"] for side in ("bow", "stern", "port", "starboard")
    )
    assert (vessel.ship_type, vessel.draught_m) == (first["ship_type"], first["draught"])


def test_a_position_is_in_si_units_and_ros_angles():
    (vessel,) = reports(*ais_lines(POSITION, speed=10, course=0, heading=90, turn=20, status=3))
    assert vessel.speed_m_s == pytest.approx(10 * KNOT_M_S, rel=1e-5)
    assert (vessel.course_enu_rad, vessel.heading_enu_rad) == pytest.approx((math.pi / 2, 0))
    assert vessel.yaw_rate_rad_s == pytest.approx(-math.radians(20) / 60)  # to starboard
    assert (vessel.navigation_status, vessel.own_ship) == (3, False)
    assert (vessel.header.frame_id, vessel.header.stamp.sec) == ("boat", NOW_NS // 10**9)
    assert reports(*ais_lines(POSITION, "VDO"))[0].own_ship


@pytest.mark.parametrize(
    "fields",
    [
        {"type": 1, "speed": 102.3, "course": 360, "heading": 511, "turn": -128},
        {"type": 3, "speed": 102.3, "course": 400, "heading": 400, "turn": 127},
        {"type": 18, "speed": 102.3, "course": 360, "heading": 511},
        {"type": 9, "speed": 1023, "course": 360, "alt": 4095},
        {"type": 27, "speed": 63, "course": 511},
        {"type": 5},
    ],
)
def test_what_is_not_available_is_nan(fields):
    (vessel,) = reports(*ais_lines({"mmsi": MMSI, "lat": 91, "lon": 181} | fields))
    numbers = [value for value in vars(vessel).values() if isinstance(value, float)]
    assert len(numbers) == 11
    assert all(map(math.isnan, numbers))
    assert not vessel.extras


@pytest.mark.parametrize(
    ("fields", "station", "more"),
    [
        ({"type": 2}, "CLASS_A", {}),
        ({"type": 27, "speed": 12}, "CLASS_A", {}),
        ({"type": 11}, "CLASS_A", {}),
        ({"type": 18, "speed": 12}, "CLASS_B", {}),
        ({"type": 19, "speed": 12}, "CLASS_B", {}),
        ({"type": 4}, "BASE", {}),
        ({"type": 21, "aid_type": 9}, "AID_TO_NAVIGATION", {"aid_type": "9", "virtual": "false"}),
        ({"type": 9, "alt": 300, "speed": 120}, "AIRCRAFT", {"altitude_m": "300"}),
    ],
)
def test_every_kind_of_station_has_a_position(fields, station, more):
    (vessel,) = reports(*ais_lines(POSITION | fields))
    assert (vessel.latitude_deg, vessel.longitude_deg) == (57.5, 11.5)
    assert (vessel.station, extras(vessel)) == (getattr(vessel, f"STATION_{station}"), more)
    if "speed" in fields:
        assert vessel.speed_m_s == pytest.approx(fields["speed"] * KNOT_M_S, rel=1e-5)


@pytest.mark.parametrize("static", [{"type": 5}, {"type": 19}, {"type": 24, "partno": 1}])
def test_reports_carry_the_latest_type_and_size(static):
    position, other = ais_lines(POSITION), ais_lines(POSITION, mmsi=MMSI + 1)
    first, second = (ais_lines(VOYAGE | static, to_bow=to_bow) for to_bow in (10, 12))
    before, _, after, stranger, _, last = reports(
        *position, *first, *position, *other, *second, *position
    )
    assert (after.ship_type, size(after), size(last)) == (70, (10, 20, 7, 9), (12, 20, 7, 9))
    for unknown in before, stranger:
        assert unknown.ship_type == 0
        assert math.isnan(unknown.to_bow_m)


def test_a_type_that_has_no_name_keeps_its_code():
    head, tail = ais_lines(VOYAGE, ship_type=70)
    at = head.index(b",A,") + 42  # the character with the last six bits of the type
    assert head[at : at + 1] == b"6"
    (vessel,) = reports(with_good_checksum(head[:at] + b"<" + head[at + 1 :]), tail)
    assert vessel.ship_type == 76


def test_the_size_of_the_vessel_heard_longest_ago_is_forgotten(monkeypatch):
    monkeypatch.setattr(vessels, "MAX_HULLS", 2)
    order = [(VOYAGE, 1), (VOYAGE, 2), (POSITION, 1), (VOYAGE, 3), (POSITION, 1), (POSITION, 2)]
    *_, kept, forgotten = reports(*(x for fields, n in order for x in ais_lines(fields, mmsi=n)))
    assert (kept.ship_type, forgotten.ship_type) == (70, 0)


def test_fragments_of_two_messages_may_be_interleaved():
    one = ais_lines(VOYAGE)
    other = [with_good_checksum(x.replace(b",A,", b",B,")) for x in ais_lines(VOYAGE, to_bow=5)]
    assert [v.to_bow_m for v in reports(one[0], other[0], one[1], other[1])] == [100, 5]


def test_damaged_and_incomplete_reports_become_gaps():
    (position,), (head, tail) = ais_lines(POSITION), ais_lines(VOYAGE)
    wrong = position.replace(b"*", b"0*")
    name_only = ais_lines({"type": 24, "mmsi": MMSI, "partno": 0})[0].replace(b"*", b"0*")
    shortened = with_good_checksum(position[:20] + position[21:])
    run_together = position.strip() + position
    sink = heard("ais", wrong, name_only, shortened, run_together, head, position, b"\xff\xfe\r\n")
    assert (len(sink.messages[TOPIC]), sink.lost(TOPIC)) == (1, 5)
    assert sink.rejected == {
        "wrong checksum": 2,
        "malformed AIS message": 1,
        "not an NMEA sentence": 2,
        "incomplete AIS message": 1,
    }
    (unknown,) = heard("ais", tail).gaps
    assert (unknown.count, unknown.estimated) == (0, True)
    repeated = heard("ais", head, head, tail, tail)
    assert (len(repeated.messages[TOPIC]), repeated.gaps) == (1, [])


def test_a_fragment_expires_while_nothing_else_comes():
    with wire("udp") as device:
        driver = make("ais", **device.settings)
        driver.connect()
        driver.feed(ais_lines(VOYAGE)[0], NOW_NS)
        assert not driver.poll()
        assert driver.sink.lost(TOPIC) == 1
        driver.disconnect()


@pytest.mark.parametrize("link", ["serial", "tcp"])
def test_a_capture_comes_through_a_real_link_until_it_is_unplugged(captures, link):
    data = (captures / CAPTURES[1]).read_bytes()
    wanted = [vessel.pseudonym for vessel in reports(data)]
    with wire(link) as device:
        driver = make("ais", **device.settings)
        driver.connect()
        device.send(data)
        poll_until(driver, lambda: driver.good_lines == data.count(b"*"))
        assert device.received() == b""
        device.unplug()
        with pytest.raises((LinkError, OSError)):
            poll_until(driver, lambda: False)
        driver.disconnect()
    assert [vessel.pseudonym for vessel in driver.sink.messages[TOPIC]] == wanted
    assert driver.status() == {"vessels_heard": str(len(set(wanted)))}
    assert [check.fix for check in driver.checks()] == [None]


def test_datagrams_need_no_line_ends():
    with wire("udp") as device:
        driver = make("ais", **device.settings)
        driver.connect()
        for line in ais_lines(VOYAGE) + ais_lines(POSITION):
            device.write(line.strip())
        poll_until(driver, lambda: len(driver.sink.messages[TOPIC]) == 2)
        driver.disconnect()
    assert not driver.sink.rejected


def test_noise_fails_the_check_with_a_fix():
    driver = make("ais", serial="unused")
    driver.feed(bytes(range(256)) * 3, NOW_NS)
    (check,) = driver.checks()
    assert "baud" in check.fix


@given(st.data(), st.lists(st.integers(0, 3000)))
def test_a_mutated_capture_is_survived_however_it_is_cut(captures, data, places):
    damaged = data.draw(mutated((captures / CAPTURES[1]).read_bytes()[:3000]))
    whole, pieces = heard("ais", damaged), heard("ais", *cut(damaged, places))
    assert (pieces.all_bytes, pieces.rejected) == (whole.all_bytes, whole.rejected)


@given(
    st.sampled_from("12345679;BCEHK"),
    st.sampled_from([0, 1, 15, 26, 27, 45, 51, 59, 69, 70]),
    st.randoms(use_true_random=True),
    st.integers(0, 6),
)
def test_any_payload_gives_a_sane_report_or_is_counted(kind, length, random, fill):
    payload = kind + "".join(
        random.choices([*map(chr, [*range(48, 88), *range(96, 120)])], k=length)
    )
    sink = heard("ais", with_good_checksum(f"!AIVDM,1,1,,A,{payload},{fill}*00".encode()))
    assert len(sink.messages[TOPIC]) + sink.rejected.total() == 1
    for vessel in sink.messages[TOPIC]:
        assert not abs(vessel.latitude_deg) > 90
        assert not abs(vessel.course_enu_rad) > math.pi
