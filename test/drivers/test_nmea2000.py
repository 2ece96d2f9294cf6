import math
import struct
import uuid
from collections import Counter
from pathlib import Path

import can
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
    can_frame,
    can_frames,
    candump_frames,
    contents,
    expected,
    extras,
    heard,
    imported,
    make,
    mutated,
    slcan,
    values,
    wire,
)
from nmea2000 import backend
from pydantic import ValidationError

from reeds_ros.drivers.captured_text import nmea2000_capture
from reeds_ros.drivers.driver import LinkError
from reeds_ros.drivers.nmea2000 import Nmea2000Settings
from reeds_ros.sensors import nmea2000, nmea2000_ais
from reeds_ros.sensors.can_frames import Packet

ENGINE, VOLVO = "nmea2000/engine_running.actisense.gz", "nmea2000/yacht_bus_volvo.candump.gz"
RPM = can_frames(127488, struct.pack("<BHHbH", 0, 8000, 0xFFFF, 127, 0xFFFF))
DYNAMIC = struct.pack(
    "<BHHHhhIHHBHHbb", 5, 3000, 3600, 35000, 1400, 360, 7200, 900, 300, 255, 2, 0, 50, 40
)


def enu(compass_rad):
    return math.remainder(math.pi / 2 - compass_rad, math.tau)


def same(value):
    return value


# By PGN and the library's field: our name, and how its value becomes ours.
OURS = {
    127245: {"position": ("to_port_rad", lambda x: -x)},
    127250: {
        "heading": ("magnetic_heading_enu_rad", enu),
        "variation": ("variation_east_rad", same),
    },
    127251: {"rate": ("yaw_rate_rad_s", lambda x: -x)},
    127257: {"pitch": ("pitch_rad", lambda x: -x), "roll": ("roll_rad", same)},
    127488: {"speed": ("speed_rpm", same), "boostPressure": ("boost_pressure_pa", same)},
    127489: {
        "oilPressure": ("oil_pressure_pa", same),
        "temperature": ("coolant_temperature_k", same),
        "alternatorPotential": ("alternator_v", same),
        "totalEngineHours": ("running_time_s", same),
    },
    127505: {"level": ("fuel_level_ratio", lambda x: x / 100)},
    128259: {"speedWaterReferenced": ("through_water_m_s", same)},
    128267: {"depth": ("depth_m", same), "offset": ("offset_m", same)},
    129025: {"latitude": ("latitude_deg", same), "longitude": ("longitude_deg", same)},
    129026: {"sog": ("over_ground_m_s", same), "cog": ("course_enu_rad", enu)},
    129029: {"latitude": ("latitude_deg", same), "altitude": ("altitude_m", same)},
    130310: {"waterTemperature": ("water_temperature_k", same)},
    130311: {"temperature": ("water_temperature_k", same)},
    130312: {"actualTemperature": ("_temperature_k", same)},
    130314: {"pressure": ("air_pressure_pa", same)},
    130316: {"temperature": ("water_temperature_k", same)},
}
# What the Volvo gateway sends in place of "not available".
FILLERS = (-0.0001, -0.004, 1275068236)


def packet_of(raw):
    return Packet(int.from_bytes(bytes(raw.data[:4])), bytes(raw.data[4:]))


@pytest.fixture(scope="module", params=[ENGINE, VOLVO])
def capture(request, captures):
    path = captures / request.param
    return request.param, imported(nmea2000_capture, contents(path)), expected(path)


def test_a_capture_has_the_expected_count_of_each_message(capture):
    name, sink, wanted = capture
    counts = {int(pgn): count for pgn, count in wanted["count_by_pgn"].items()}
    if name == VOLVO:
        # It starts within two fast packets. The library fills one from the next of the same
        # counter, and so ends a whole message short.
        assert sink.rejected["broken fast packet"] == sink.lost("/boat/position") == 2
        counts[129029] += 1
    stored = Counter(packet_of(raw).pgn for raw in sink.messages["/boat/raw"])
    assert stored == {pgn: count for pgn, count in counts.items() if pgn in nmea2000.KINDS}
    assert len(sink.messages["/boat/wind"]) == counts[130306]
    assert len(sink.messages["/boat/vessels"]) == sum(
        counts.get(pgn, 0) for pgn in nmea2000_ais.KEPT
    )
    assert (
        sum(n for cause, n in sink.rejected.items() if "line" in cause) == wanted["lines_refused"]
    )
    rpm = [values(m)["speed_rpm"] for m in sink.messages["/boat/engine"] if "speed_rpm" in m.names]
    summary = {"count": len(rpm), "min": min(rpm), "max": max(rpm), "sum": sum(rpm)}
    assert summary == wanted["engine_rpm"]


@pytest.mark.parametrize(("which", "end"), [("first", 0), ("last", -1)])
def test_a_capture_has_the_expected_readings(capture, which, end):
    _, sink, wanted = capture
    packets, compared = [packet_of(raw) for raw in sink.messages["/boat/raw"]], 0
    for pgn in OURS.keys() & set(map(int, wanted[which])):
        message = wanted[which][str(pgn)]
        packet = [each for each in packets if each.pgn == pgn][end]
        assert packet.source == message["source"]
        found = {k: v for each in nmea2000.decode(packet) for k, v in each.values.items()}
        for field, (name, convert) in OURS[pgn].items():
            ours = [value for key, value in found.items() if key.endswith(name)]
            value = message["fields"][field][0]
            assert ours == ([] if value in (None, *FILLERS) else [pytest.approx(convert(value))])
            compared += len(ours)
    assert compared >= 15

    wind, message = sink.messages["/boat/wind"][end], wanted[which]["130306"]
    angle_rad, apparent = (
        message["fields"]["windAngle"][0],
        message["fields"]["reference"] == "Apparent",
    )
    assert (wind.source, wind.speed_m_s) == (
        str(message["source"]),
        message["fields"]["windSpeed"][0],
    )
    assert wind.reference == (wind.REFERENCE_APPARENT if apparent else wind.REFERENCE_TRUE_ENU)
    assert wind.from_rad == pytest.approx(-angle_rad if apparent else enu(angle_rad))


@pytest.mark.parametrize(("which", "end"), [("first", 0), ("last", -1)])
def test_a_capture_has_the_expected_vessels(capture, which, end):
    _, sink, wanted = capture
    for pgn, station in ("129038", 1), ("129039", 2), ("129794", 1):
        fields = wanted[which][pgn]["fields"]
        (known,) = heard("ais", *ais_lines(POSITION, mmsi=fields["userId"])).messages[
            "/boat/vessels"
        ]
        vessel = [
            each
            for each in sink.messages["/boat/vessels"]
            if each.pseudonym == known.pseudonym
            and math.isnan(each.latitude_deg) == (pgn == "129794")
        ][end]
        assert vessel.station == station
        assert vessel.own_ship == fields["aisTransceiverInformation"].startswith("Own")
        if pgn == "129794":
            ours = [vessel.to_bow_m + vessel.to_stern_m, vessel.to_port_m + vessel.to_starboard_m]
            ours += [vessel.to_bow_m, vessel.to_starboard_m]
            names = "length", "beam", "positionReferenceFromBow", "positionReferenceFromStarboard"
        else:
            ours = [vessel.latitude_deg, vessel.longitude_deg, vessel.speed_m_s]
            names = "latitude", "longitude", "sog"
            for angle_rad, name in (
                (vessel.course_enu_rad, "cog"),
                (vessel.heading_enu_rad, "heading"),
            ):
                theirs = math.nan if fields[name][0] is None else enu(fields[name][0])
                assert angle_rad == pytest.approx(theirs, nan_ok=True)
        assert ours == [fields[name][0] for name in names]


def test_an_engine_is_in_si_units_with_its_source_instance_and_alarms():
    claim = can_frame(6 << 26 | 0xEEFF << 8 | 7, bytes(range(8)))
    rapid, slow = heard("nmea2000", *RPM, claim, *can_frames(127489, DYNAMIC)).messages[
        "/boat/engine"
    ]
    assert values(rapid) == pytest.approx({"speed_rpm": 2000, "speed_rad_s": 209.4395})
    assert extras(rapid) == {"pgn": "127488"}
    assert (slow.source, slow.instance) == ("7", 5)
    assert extras(slow) == {
        "pgn": "127489",
        "device": "0706050403020100",
        "alarms": "Over Temperature",
    }
    assert values(slow) == pytest.approx(
        {
            "oil_pressure_pa": 3e5,
            "oil_temperature_k": 360,
            "coolant_temperature_k": 350,
            "alternator_v": 14,
            "fuel_rate_m3_s": 1e-5,
            "running_time_s": 7200,
            "coolant_pressure_pa": 9e4,
            "fuel_pressure_pa": 3e5,
            "load_ratio": 0.5,
            "torque_ratio": 0.4,
        }
    )


@pytest.mark.parametrize(
    ("pgn", "payload", "stream", "wanted"),
    [
        (
            127493,
            "01fe e803 100e 00ff",
            "gearbox",
            {"gear_sign": -1, "oil_pressure_pa": 1e5, "oil_temperature_k": 360},
        ),
        (
            127505,
            "12 d430 d0070000 ff",
            "tank",
            {"water_level_ratio": 0.5, "water_capacity_m3": 0.2},
        ),
        (127245, "00ff ff7f ffff ffff", "rudder", {"to_port_rad": 1e-4}),
        (
            127245,
            "00ff e803 18fc ffff",
            "rudder",
            {"ordered_to_port_rad": -0.1, "to_port_rad": 0.1},
        ),
        (127250, "00 0000 ff7f ff7f fc", "heading", {"heading_enu_rad": math.pi / 2}),
        (127508, "00 b004 9cff ffff ff", "battery", {"voltage_v": 12, "current_a": -10}),
        (130313, "000001 d430 ff7f ff", "environment", {"air_humidity_ratio": 0.5}),
        (130312, "000009 606d ffff ff", "environment", {"dew_point_k": 280}),
        (130312, "000081 606d ffff ff", "environment", {"kind_129_k": 280}),
    ],
)
def test_readings_by_the_published_layouts(pgn, payload, stream, wanted):
    (readings,) = heard("nmea2000", *can_frames(pgn, bytes.fromhex(payload))).messages[
        f"/boat/{stream}"
    ]
    assert values(readings) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("code", "reference"),
    [(0, "TRUE_ENU"), (1, "MAGNETIC_ENU"), (2, "APPARENT"), (3, "TRUE_BOW"), (4, "WATER_BOW")],
)
def test_wind_keeps_its_reference(code, reference):
    frames = can_frames(130306, struct.pack("<BHHBH", 0, 500, 10000, 0xF8 | code, 0xFFFF))
    (wind,) = heard("nmea2000", *frames).messages["/boat/wind"]
    assert (wind.reference, wind.speed_m_s) == (getattr(wind, f"REFERENCE_{reference}"), 5)
    assert wind.from_rad == pytest.approx(math.pi / 2 - 1 if "ENU" in reference else -1)


def test_a_weather_station_is_decoded_without_its_name():
    payload = (
        bytes(15) + struct.pack("<HHBHHH", 500, 0, 0xFA, 700, 1010, 28000) + b"\2\1\x0c\1LIGHT SHIP"
    )
    sink = heard("nmea2000", *can_frames(130323, payload))
    (readings,), (wind,) = sink.messages["/boat/environment"], sink.messages["/boat/wind"]
    assert values(readings) == {"air_temperature_k": 280, "air_pressure_pa": 101000, "gust_m_s": 7}
    assert wind.speed_m_s == 5
    assert b"LIGHT" not in sink.all_bytes


def test_fields_that_a_gateway_fills_with_ff_are_not_readings():
    engine = b"\0" + b"\xff" * 4 + struct.pack("<H", 30000) + b"\xff" * 19
    frames = [*can_frames(127489, engine), *can_frames(127505, b"\0" + b"\xff" * 7)]
    sink = heard("nmea2000", *frames, *can_frames(127245, bytes.fromhex("00ffffffff7fffff")))
    (readings,) = sink.messages["/boat/engine"]
    assert (values(readings), extras(readings)) == (
        {"coolant_temperature_k": 300},
        {"pgn": "127489"},
    )
    assert sink.messages.keys() == {"/boat/engine", "/boat/raw"}


def test_our_fast_packets_are_the_librarys():
    for pgn, kind in nmea2000.KINDS.items():
        assert backend.is_fast_pgn(pgn) == (8 not in kind.lengths)


@pytest.mark.parametrize("order", ["123", "023", "012", "0213", "1023", "3"])
def test_a_broken_fast_packet_is_one_gap(order):
    first, broken, last = (can_frames(127489, DYNAMIC, counter=n) for n in range(3))
    sink = heard("nmea2000", *first, *(broken[int(index)] for index in order), *last)
    assert (len(sink.messages["/boat/engine"]), sink.rejected) == (2, {"broken fast packet": 1})
    assert (sink.lost("/boat/engine"), sink.lost("/boat/raw")) == (1, 1)


def test_fast_packets_of_two_senders_may_be_interleaved_and_repeated():
    pairs = zip(*(can_frames(127489, DYNAMIC, source) for source in (1, 2, 1)), strict=True)
    sink = heard("nmea2000", *(frame for frames in pairs for frame in frames))
    assert [each.source for each in sink.messages["/boat/engine"]] == ["1", "2"]
    assert (sink.rejected, sink.gaps) == ({"repeated frame of a fast packet": 4}, [])


def test_other_can_frames_are_counted():
    (frame,) = RPM
    flagged = [bytes([frame[0] & 0x1F | flags]) + frame[1:] for flags in (0, 0xC0, 0x20)]
    sink = heard("nmea2000", *flagged, frame[:9], frame[:4] + b"\7" + frame[5:], b"")
    assert not sink.messages
    assert sink.rejected == {
        "CAN frame that is not NMEA 2000": 4,
        "CAN error frame": 1,
        "malformed NMEA 2000 message": 1,
    }


def test_ais_is_dropped_unless_it_is_asked_for(frames):
    frames = frames[:2000]
    sink = heard("nmea2000", *frames)
    ais_frames = sum(int.from_bytes(frame[:3]) & 0x1FFFF in nmea2000_ais.ALL for frame in frames)
    assert sink.rejected["AIS frame, which with ais off is not kept"] == ais_frames > 0
    assert "/boat/vessels" not in sink.messages
    assert [Nmea2000Settings(channel="can0", ais=ais).hears_ais for ais in (False, True)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("pgn", "kind", "rest", "more"),
    [
        (
            129040,
            19,
            struct.pack("<HHHBHBHHHH", 0, 0, 0, 70, 0, 0, 1200, 160, 90, 1000) + bytes(22),
            {},
        ),
        (
            129041,
            21,
            struct.pack("<HHHHI", 1200, 160, 90, 1000, 9 | 1 << 6) + b"\2\1",
            {"virtual_aid": True, "aid_type": 9},
        ),
        (129793, 4, struct.pack("<I", 0) + bytes(10), {"to_bow": 0}),
        (129798, 9, struct.pack("<HHHBi", 0, 0, 0, 0, 30000) + bytes(2), {"alt": 300}),
    ],
    ids=["class B", "aid", "base", "aircraft"],
)
def test_a_station_is_the_same_over_both_standards(pgn, kind, rest, more):
    payload = struct.pack("<BIiiB", kind, MMSI, 115_000_000, 575_000_000, 0) + rest
    (ours,) = heard("nmea2000", *can_frames(pgn, payload), ais=True).messages["/boat/vessels"]
    fields = VOYAGE | POSITION | more | {"type": kind, "second": 0}
    (other,) = heard("ais", *ais_lines(fields)).messages["/boat/vessels"]
    assert (ours.pseudonym, extras(ours)) == (other.pseudonym, extras(other))
    for name, value in vars(other).items():
        if isinstance(value, int | float):
            assert getattr(ours, name) == pytest.approx(value, nan_ok=True), name


def channel_of(device):
    return device.settings.get("serial") or f"socket://{device.settings['tcp']}"


@pytest.mark.parametrize("link", ["serial", "tcp"])
def test_a_capture_comes_through_slcan_which_only_listens(frames, link):
    frames = frames[:2000] + RPM
    wanted = heard("nmea2000", *frames, ais=True).messages
    with wire(link) as device:
        driver = make("nmea2000", interface="slcan", channel=channel_of(device), ais=True)
        driver.connect()
        device.send(b"\r\a" + b"".join(map(slcan, frames)))
        got = driver.sink.messages
        poll_until(driver, lambda: len(got["/boat/raw"]) == len(wanted["/boat/raw"]))
        # Close, 250 kbit/s, and open for listening.
        assert set(device.received().split()) == {b"C", b"S5", b"L"}
        device.unplug()
        with pytest.raises(LinkError):
            poll_until(driver, lambda: False)
        driver.disconnect()
    assert [bytes(m.data) for m in got["/boat/raw"]] == [bytes(m.data) for m in wanted["/boat/raw"]]
    assert len(got["/boat/vessels"]) == len(wanted["/boat/vessels"]) > 0
    assert int(driver.status()["senders_heard"]) == len({frame[3] for frame in frames})


def test_garbage_from_slcan_is_counted_and_survived():
    good = slcan(RPM[0])
    bad = [b"\xff\xfe\r", b"T09F2\r", good[:15] + good, good[:-3] + b"\r", b"x" * 100_000 + b"\r"]
    with wire("serial") as device:
        driver = make("nmea2000", interface="slcan", channel=channel_of(device))
        driver.connect()
        device.send(b"".join(bad) + b"t1230\r" + good[:-1] + b"1A2B\r" + good)
        poll_until(driver, lambda: len(driver.sink.messages["/boat/engine"]) == 2)
        driver.disconnect()
    assert driver.sink.rejected == {
        "damaged input from the CAN adapter": len(bad),
        "CAN frame that is not NMEA 2000": 1,
    }


def test_any_interface_of_python_can_serves_and_is_sent_nothing():
    channel = uuid.uuid4().hex
    driver = make("nmea2000", interface="virtual", channel=channel, options={"rx_queue_size": 9})
    with can.Bus(channel, "virtual") as bus:
        driver.connect()
        bus.send(can.Message(is_error_frame=True))
        bus.send(can.Message(arbitration_id=0x18EAFF01, data=b"\x00\xee\x00"))  # "who is there?"
        bus.send(can.Message(arbitration_id=0x09F20007, data=RPM[0][8:]))
        poll_until(driver, lambda: driver.sink.messages["/boat/engine"])
        driver.disconnect()
        assert bus.recv(0) is None
    assert driver.sink.rejected == {"CAN error frame": 1, "frame of a PGN that is not kept": 1}


@pytest.mark.parametrize("interface", ["socketcan", "slcan"])
def test_a_missing_interface_is_a_link_error(interface, tmp_path):
    channel = str(tmp_path / "absent") if interface == "slcan" else "absent0"
    driver = make("nmea2000", interface=interface, channel=channel)
    with pytest.raises(LinkError, match=f"cannot open {interface} {channel}"):
        driver.connect()
    driver.disconnect()
    assert channel in driver.advice()


def test_settings_name_the_nearest_interface_and_find_a_port_beside_the_rig_file():
    with pytest.raises(ValidationError, match="did you mean 'socketcan'"):
        Nmea2000Settings(interface="socketcam", channel="can0")
    keys, context = {"interface": "slcan", "channel": "port"}, {"folder": Path("/rig")}
    assert Nmea2000Settings.model_validate(keys, context=context).channel == "/rig/port"


@pytest.fixture(scope="module")
def frames(captures):
    return candump_frames(contents(captures / VOLVO))


@given(st.data())
def test_mutated_frames_are_survived(frames, data):
    first = data.draw(st.integers(0, len(frames) - 100))
    damaged = data.draw(mutated(b"".join(frames[first : first + 100])))
    sink = heard(
        "nmea2000", *(damaged[at : at + 16] for at in range(0, len(damaged), 16)), ais=True
    )
    for packet in map(packet_of, sink.messages["/boat/raw"]):
        assert len(packet.data) in nmea2000.KINDS[packet.pgn].lengths


@given(st.randoms(use_true_random=True))
def test_any_payload_of_a_kept_message_is_survived(random):
    driver = make("nmea2000", channel="can0", ais=True)
    for pgn in [*nmea2000.KINDS, *nmea2000_ais.KEPT]:
        lengths = nmea2000.KINDS[pgn].lengths if pgn in nmea2000.KINDS else range(9, 90)
        alphabet = random.choice([range(256), [0, 1, 0x7F, 0x80, 0xFD, 0xFE, 0xFF]])
        payload = bytes(random.choices(alphabet, k=random.choice(lengths)))
        for frame in can_frames(pgn, payload):
            driver.feed(frame, NOW_NS)
    sink = driver.sink
    assert len(sink.messages["/boat/vessels"]) + sink.lost("/boat/vessels") == len(
        nmea2000_ais.KEPT
    )
    assert len(sink.messages["/boat/raw"]) + sink.lost("/boat/raw") == len(nmea2000.KINDS) - 1
