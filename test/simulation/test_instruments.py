"""The simulated devices' bytes, read by decoders that are not ours, and their commands."""

import binascii
import struct
from datetime import UTC, datetime

import numpy as np
import pyais
import pynmea2
import pytest
import velodyne_decoder
from hypothesis import given
from hypothesis import strategies as st
from nmea2000.decoder import NMEA2000Decoder

from reeds_ros.simulation import earth
from reeds_ros.simulation.instruments import imu, lidar, radar
from reeds_ros.simulation.instruments.ais import AisReceiver, stations
from reeds_ros.simulation.instruments.engine import EXTENDED, FRAME, EngineBus
from reeds_ros.simulation.instruments.gnss import Gnss
from reeds_ros.simulation.instruments.instrument import Installation
from reeds_ros.simulation.instruments.weather import WeatherStation
from reeds_ros.simulation.scene import build_scene

S = 10**9
START = datetime(2025, 6, 1, 12, 59, 59, tzinfo=UTC)


@pytest.fixture(scope="module")
def aboard():
    mount = np.eye(4)
    mount[2, 3] = 4
    return Installation("device", build_scene(0), int(START.timestamp()) * S, mount)


@pytest.fixture(scope="module")
def halo(aboard):
    return radar.Radar(aboard, transmitting=False)


def sentences(instrument, end_ns):
    text = b"".join(sent.data for sent in instrument.until(end_ns) if sent.data[:1] == b"$")
    return [pynmea2.parse(line, check=True) for line in text.decode().splitlines()]


def test_the_origin_is_where_the_docs_say_and_a_minute_of_latitude_is_about_a_mile():
    places = earth.geodetic(np.array([[0, 0, 0], [0, 1856.2, 0], [999.2, 0, 0.0]]))
    # The lengths of a minute at 57.5 degrees are from the WGS 84 series for degree lengths.
    assert places[:, :2] * 60 == pytest.approx(
        np.array([[3450, 684], [3451, 684], [3450, 685]]), abs=5e-4
    )
    assert places[:, 2] == pytest.approx([37, 37.27, 37.08], abs=0.01)


def test_velodyne_decoder_reads_the_lidar_across_the_hour(aboard):
    device = lidar.Lidar(aboard)
    sent = [each for index in range(22, 27) for each in device.tick(index)]
    config = velodyne_decoder.Config(max_range=400)
    packets = [
        velodyne_decoder.VelodynePacket((aboard.start_ns + each.time_ns) / 1e9, each.data)
        for each in sent
        if not each.channel
    ]
    _, cloud = velodyne_decoder.ScanDecoder(config).decode(velodyne_decoder.PacketVector(packets))
    assert np.ptp(cloud[:, 4]) == pytest.approx(5 * device.tick_ns / 1e9, abs=1e-3)
    assert 250 < np.linalg.norm(cloud[:, :3], axis=1).max() < 262.1
    assert len(cloud) > 150_000
    position = velodyne_decoder.TelemetryPacket([each for each in sent if each.channel][-1].data)
    assert position.pps_status.name == "LOCKED"
    assert position.usec_since_toh == (26 * device.tick_ns - S) // 1000
    assert pynmea2.parse(position.nmea_sentence, check=True).datetime.hour == 13


def test_pynmea2_reads_the_receiver(aboard):
    zda, gga, rmc, vtg, pashr = sentences(Gnss(aboard), S // 10)
    motion = aboard.follow([0])
    latitude, longitude, height_m = earth.geodetic(motion.position_m)[0]
    assert zda.datetime == rmc.datetime == START
    assert (gga.latitude, gga.longitude) == pytest.approx((latitude, longitude), abs=1e-6)
    assert gga.altitude + float(gga.geo_sep) == pytest.approx(height_m, abs=0.05)
    assert vtg.spd_over_grnd_kmph / 3.6 == pytest.approx(motion.speed_m_s[0], abs=0.05)
    attitude_deg = (pashr.true_heading, pashr.pitch, pashr.roll)
    assert attitude_deg == pytest.approx(motion.attitude_deg[0], abs=0.15)


def test_pynmea2_reads_the_weather_station_which_fits_4800_baud(aboard):
    station = WeatherStation(aboard)
    by_kind = {each.sentence_type: each for each in sentences(station, S)}
    assert sorted(by_kind) == ["MDA", "MWD", "MWV", "XDR"]
    assert (float(by_kind["MDA"].b_pressure_bar), float(by_kind["MDA"].air_temp)) == (1.014, 16.5)
    assert all(station.tick(n)[-1].time_ns < (n + 1) * station.tick_ns for n in range(20))


def test_the_nmea2000_library_reads_the_bus(aboard):
    decoder, values = NMEA2000Decoder(), {}
    for sent in EngineBus(aboard).until(S // 10):
        identifier, _, data = FRAME.unpack(sent.data)
        line = f"00:00:00.000 R {identifier ^ EXTENDED:08X} {data.hex(' ')}"
        if message := decoder.decode(line):
            values |= {(message.PGN, field.id): field.value for field in message.fields}
    speed_m_s = aboard.follow([0]).speed_m_s[0]
    assert values[127488, "speed"] == pytest.approx(300 * speed_m_s, abs=0.25)
    assert values[127489, "temperature"] == pytest.approx(355.15)
    assert values[127489, "fuelRate"] == pytest.approx(42)
    assert values[127505, "level"] == pytest.approx(90)
    assert values[128259, "speedWaterReferenced"] == pytest.approx(speed_m_s, abs=0.01)
    assert 2 < values[128267, "depth"] < 14


def test_vessels_report_at_their_class_s_intervals_under_made_up_names(aboard):
    lines = [sent.data for sent in AisReceiver(aboard).until(190 * S)]
    reports = [message.decode() for message in pyais.IterMessages(lines)]
    for station in stations(aboard.scene)[:: len(stations(aboard.scene)) - 1]:
        own = [report for report in reports if report.mmsi == station.mmsi]
        positions = [report.msg_type for report in own if hasattr(report, "lat")]
        assert positions == ([1] * 58 if station.course.speed_m_s else [18] * 2)
        assert [r.shipname[:9] for r in own if hasattr(r, "shipname")] == ["SIMULATED"]


def test_the_imu_s_checksum_is_that_of_a_real_frame_and_of_the_catalogue():
    frame = "FE81FF55 37A96A6E 38586C1F B75BF862 BF803E78 BB650D28 3B0A37AC 77 3D 0028"
    assert binascii.hexlify(imu.checksum(bytes.fromhex(frame))) == b"4bfa34d8"
    assert imu.checksum(b"123456789").hex() == "0376e6e7"


def test_the_imu_leaves_the_factory_with_deltas_and_obeys_its_commands(aboard):
    unit = imu.Imu(aboard, {})
    factory = unit.tick(0)

    def say(*pieces):
        return b"".join(sent.data for piece in pieces for sent in unit.hear(piece, 0))

    assert say(b"=DR,100\r\n") == b""
    assert say(b"=CONF", b"IG,1\r") == b"CONFIG,1\r\n"
    assert unit.tick(0) == []
    assert say(b"=DR,7\n=rotfmt,rate\n?DR\n") == b"INVALID\r\nROTFMT,RATE\r\nDR,1000\r\n"
    assert say(b"=OUTPUTFMT,C\r\n=CONFIG,0\r\n") == b"OUTPUTFMT,C\r\n"
    before, after = factory[0].data, unit.tick(0)[0].data
    assert (len(factory), len(before), len(after)) == (100, 36, 38)
    deltas, rates = (np.array(struct.unpack_from(">3f", each, 4)) for each in (before, after))
    assert rates == pytest.approx(1000 * deltas)


def test_the_radar_is_silent_until_told_to_transmit_and_obeys_its_range(aboard):
    device = radar.Radar(aboard, transmitting=False)

    def state(answers):
        return next(each.data[2] for each in answers if each.data[:2] == b"\x01\xc4")

    def spokes(index):
        return [each.data for each in device.tick(index) if each.channel == radar.SPOKES]

    assert [each.data[:2] for each in device.hear(b"\x01\xb1", 0)] == [b"\x01\xb2"]
    assert (state(device.tick(0)), spokes(20)) == (1, [])
    assert state(device.hear(b"\x01\xc1\x01", 0)) == 5
    assert (spokes(8), state(device.tick(9))) == ([], 2)
    for range_m in (463, 44_448):
        device.hear(b"\x03\xc1" + struct.pack("<I", 10 * range_m), 2 * S)
        large, small = struct.unpack_from("<6xH4xH", datagram := spokes(20)[0], 8)
        length_m = small / 4 if large == 0x80 else large * small / 512
        assert (len(datagram), length_m) == (17_160, pytest.approx(1.72 * range_m, rel=1e-3))
    assert (state(device.hear(b"\x01\xc1\x00", 3 * S)), spokes(20)) == (1, [])


@given(st.lists(st.binary(max_size=8) | st.sampled_from([b"=CONFIG,1\r", b"=DR,", b"5\r", b"?"])))
def test_the_imu_survives_any_input(aboard, reads):
    unit = imu.Imu(aboard, {})
    for data in [*reads, b"\r=CONFIG,0\r"]:
        unit.hear(data, 0)
    assert imu.checksum(unit.tick(0)[0].data) == bytes(4)


@given(st.sampled_from([b"", b"\x01\xc1", b"\x03\xc1"]), st.binary(max_size=5))
def test_the_radar_survives_any_command(halo, start, rest):
    halo.hear(start + rest, 0)
    report = halo.hear(b"\x03\xc2", 0)[1].data
    assert 500 <= struct.unpack_from("<I", report, 2)[0] <= 727_040
