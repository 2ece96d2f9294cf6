"""Nothing that names another ship leaves the marine drivers."""

import logging
import math
import struct
import traceback
import uuid

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st
from identities import Identities, find_identities, find_in_folder, identities
from listening import poll_until
from marine import (
    KEY,
    MMSI,
    NOW_NS,
    POSITION,
    VOYAGE,
    ais_lines,
    can_frame,
    can_frames,
    candump_frames,
    contents,
    heard,
    imported,
    make,
    slcan,
    wire,
    with_good_checksum,
)

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.captured_text import nmea0183_capture, nmea2000_capture
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.sensors import ais
from reeds_ros.sensors.nmea0183 import build_line, parse_line

NAME = "MADE UP TRADER"
MOTHERSHIP = 219_876_543
KNOWN = Identities(
    {MMSI, MOTHERSHIP, VOYAGE["imo"]},
    {NAME, VOYAGE["callsign"], VOYAGE["destination"]},
    {line.split(b",")[5].decode() for line in ais_lines(VOYAGE) + ais_lines(POSITION)},
)
STATIC = struct.pack(
    "<BII7s20sBHHHHHIH20s3x",
    *(5, MMSI, VOYAGE["imo"], b"SBQZ7", NAME.encode(), 70, 1200, 160, 90, 1000, 19000, 0, 650),
    b"NOWHERE HARBOUR",
)
WRAPPED = struct.pack("<BI", 24, MMSI).hex().upper() + NAME.encode().hex().upper()
TARGETS = [
    *ais_lines(VOYAGE),
    *ais_lines({"type": 12, "mmsi": MMSI, "dest_mmsi": MOTHERSHIP, "text": NAME}),
    *ais_lines({"type": 14, "mmsi": MMSI, "text": NAME}),
    *ais_lines({"type": 24, "mmsi": MMSI, "partno": 0, "shipname": NAME}),
    build_line(f"AIABM,1,1,0,{MMSI},0,12,{NAME},0", "!"),
    build_line(f"AIABK,{MMSI},A,12,0,0"),
    build_line(f"AITXT,01,01,91,{NAME}"),
    build_line(f"CDDSC,20,{MMSI}0,00,21,26,1423108312,2021,,,B,E"),
    build_line(f"CDDSE,1,1,A,{MMSI}0,00,45894494"),
    build_line(f"RATTM,01,1.2,45.0,T,9.0,90.0,T,0.5,3.0,N,{NAME},T,,120000.00,A"),
    build_line(f"RATLL,01,5730.00,N,01130.00,E,{MMSI},120000.00,T,"),
    build_line(f"RATLB,01,{NAME}"),
    build_line(f"GPWPL,5730.00,N,01130.00,E,{NAME}"),
    build_line(f"PCDIN,01FB11,000C72EA,09,{WRAPPED}"),
    build_line(f"MXPGN,01FB11,2801,{WRAPPED}"),
    build_line(f"PDGY,129809,6,7,255,1.0,{WRAPPED}", "!"),
]
OTHER_TEXT = [
    build_line(f"GPTXT,01,01,02,{NAME}"),
    build_line(f"GPRMB,A,0.6,L,003,{NAME},5730.00,N,01130.00,E,1.3,52.5,0.5,V"),
    build_line(f"YXXDR,C,20,C,{NAME},A,1,D,ROLL"),
    build_line(f"YXXDR,A,{MMSI},D,ROLL"),
    build_line(f"WIMWV,{MMSI},R,2.5,N,A"),
    build_line(f"WIMWV,1.{MMSI},R,2.5,N,A"),
    build_line(f"WIMWV,10,R,2.5,N,A,{NAME}"),
    build_line(f"PXYZ,{MMSI},{NAME}"),
    build_line(f"SBQZ7,{MMSI}"),
    f"\\s:{MMSI},t:{NAME}*00\\".encode() + build_line("WIMWV,10,R,2.5,N,A"),
    f"{NAME} ".encode() + build_line("WIMWV,10,R,2.5,N,A").strip() + f",{MMSI}\r\n".encode(),
]
HARMLESS = [
    build_line("WIMDA,29.884,I,1.012,B,32.1,C,,,12.8,,0.0,C,243.3,T,241.1,M,2.5,N,1.3,M"),
    build_line("YXXDR,A,-0.2,D,PTCH,A,-7.0,D,ROLL"),
    build_line("WIMWV,323.2,R,2.5,N,A"),
    build_line("GPGGA,200309.00,5310.81264,N,00525.70578,E,2,09,1.13,2.7,M,45.7,M,,0000"),
]


def everything(sink):
    return bytes(sink.all_bytes) + repr([sink.gaps, sink.rejected, sink.clocks]).encode()


def from_every_sentence_driver(data):
    mixed = imported(nmea0183_capture, data, start_ns=NOW_NS)
    return b"".join(map(everything, [heard("ais", data), heard("airmar", data), mixed]))


@pytest.fixture
def logged(caplog):
    """All that is logged with every logger at its most talkative, as bytes."""
    for name in [None, *logging.root.manager.loggerDict]:
        if name is None or name.startswith(("can", "nmea2000", "pyais", "reeds_ros")):
            caplog.set_level(1, name)
    return lambda: bytes(caplog.text, "utf-8")


def record(run, name, kind, settings, reads):
    sink = BagSink(name, lambda: run.bag(name))
    cls = driver_class(kind)
    driver = cls(name, cls.Settings(**settings), sink, Context(ais_key=KEY))
    sink.declare(driver.outputs)
    for index, data in enumerate(reads):
        driver.feed(data, NOW_NS + index * 10**6)
    driver.disconnect()
    return repr([sink.rejected, driver.status(), list(driver.checks()), driver.advice()])


@pytest.mark.parametrize(
    ("name", "vessels"),
    [
        ("ais/gpsd_ais_mixed.nmea", 160),
        ("ais/nais400.nmea", 631),
        ("nmea2000/engine_running.actisense.gz", 221),
        ("nmea2000/yacht_bus_volvo.candump.gz", 642),
    ],
)
def test_no_identity_of_a_capture_is_in_a_run(captures, tmp_path, request, capfd, name, vessels):
    known, data = identities(captures / name), contents(captures / name)
    logged = request.getfixturevalue("logged")  # only now, since the search itself logs each frame
    assert len(known.numbers) > 30
    said = []
    with create_run(tmp_path / "run") as run:
        for kind in "ais", "airmar":
            said.append(record(run, kind, kind, {"serial": "unused"}, [data]))
        if "candump" in name:
            frames = candump_frames(data)[:5000]
            said.append(record(run, "bus", "nmea2000", {"channel": "can0"}, frames))
        sink = BagSink("log", lambda: run.bag("log"))
        capture = nmea0183_capture if name.startswith("ais") else nmea2000_capture
        capture([(None, data)], "log", sink, Context(ais_key=KEY))
    with open_run(tmp_path / "run") as run:
        assert run.streams["/log/vessels"].messages == vessels
    assert find_in_folder(tmp_path / "run", known) == []
    spoken = repr([said, sink.rejected, capfd.readouterr()]).encode() + logged()
    assert find_identities(spoken, known) == []


@pytest.mark.parametrize("line", TARGETS + OTHER_TEXT, ids=lambda line: line[:24].decode())
def test_no_sentence_carries_a_name_through(line):
    output = from_every_sentence_driver(line)
    assert find_identities(output, KNOWN) == []
    assert line.strip() not in output


def test_ais_on_the_weather_port_is_counted_and_dropped():
    sink = heard("airmar", *ais_lines(VOYAGE), *ais_lines(POSITION, "VDO"))
    assert (sink.all_bytes, sink.rejected) == (b"", {"AIS on the weather port": 3})


@pytest.mark.parametrize("harmless", HARMLESS, ids=lambda line: line[:6].decode())
def test_no_splice_with_a_fitting_checksum_carries_a_name_through(harmless):
    ends = [end for end in range(7, len(harmless) - 4) if b"," in harmless[end - 1 : end + 1]][:14]
    spliced = [
        with_good_checksum(harmless[:end] + target[start:])
        for target in (TARGETS[0], *TARGETS[8:14])
        for end in ends
        for start in range(len(target) - 5)
        if start == 0 or b"," in target[start - 1 : start + 1]
    ]
    assert find_identities(from_every_sentence_driver(b"".join(spliced)), KNOWN) == []


_WORDS = st.text("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", min_size=1, max_size=7)
_SHIPS = st.integers(201_000_000, 775_999_999)


@given(
    st.fixed_dictionaries(
        {
            **dict.fromkeys(["shipname", "name", "callsign", "destination", "text"], _WORDS),
            **dict.fromkeys(["imo", "mothership_mmsi", "dest_mmsi"], _SHIPS),
            **dict.fromkeys(["month", "day", "hour", "minute", "serial"], st.integers(1, 12)),
            "vendorid": _WORDS,
        }
    )
)
def test_what_is_stored_does_not_depend_on_names_numbers_or_eta(secrets):
    def stored(fields):
        kinds = [{"type": kind, "partno": 1} for kind in (5, 12, 14, 19, 21, 24)]
        kinds += [{"type": 24, "partno": 0}, {"type": 24, "partno": 1, "mmsi": 982_651_234}]
        sink = heard("ais", *(line for kind in kinds for line in ais_lines(fields | kind)))
        assert len(sink.messages["/boat/vessels"]) == 5
        return everything(sink)

    plain = VOYAGE | {"mothership_mmsi": MOTHERSHIP, "dest_mmsi": MOTHERSHIP}
    assert stored(plain | secrets) == stored(plain)


@given(st.randoms(use_true_random=True))
def test_nor_does_it_over_nmea2000(random):
    class_b = struct.pack("<BIB14xHHHH6x", 24, MMSI, 70, 120, 40, 20, 90)
    secret_bytes = {
        129794: (STATIC, [*range(5, 36), *range(45, 51), *range(53, 73)]),
        129810: (class_b, [*range(6, 20), *range(28, 32)]),
        129040: (STATIC[:5] + bytes(49), range(32, 52)),
    }
    for pgn, (plain, places) in secret_bytes.items():
        other = bytes(random.randrange(256) if at in places else x for at, x in enumerate(plain))
        sinks = [heard("nmea2000", *can_frames(pgn, data), ais=True) for data in (plain, other)]
        assert len(sinks[0].messages["/boat/vessels"]) == 1
        assert everything(sinks[0]) == everything(sinks[1])


@pytest.mark.parametrize("mmsi", [982_651_234, MMSI])
@pytest.mark.parametrize("mothership", [201_000_000, MOTHERSHIP, 775_999_999])
def test_a_motherships_mmsi_is_not_stored_as_a_size(mmsi, mothership):
    bow, stern, port, starboard = (
        mothership >> at & mask for at, mask in [(21, 511), (12, 511), (6, 63), (0, 63)]
    )
    fields = {"type": 24, "partno": 1, "mmsi": mmsi, "ship_type": 37, "mothership_mmsi": mothership}
    lines = ais_lines(fields, to_bow=bow, to_stern=stern, to_port=port, to_starboard=starboard)
    size = (10 * each for each in (bow + stern, port + starboard, starboard, bow))
    frames = can_frames(129810, struct.pack("<BIB14xHHHH6x", 24, mmsi, 37, *size))
    for sink in heard("ais", *lines), heard("nmea2000", *frames, ais=True):
        (vessel,) = sink.messages["/boat/vessels"]
        assert vessel.ship_type == 37
        assert all(math.isnan(value) for name, value in vars(vessel).items() if name[:3] == "to_")


@pytest.mark.parametrize("decodes_ais", [False, True])
def test_no_pgn_carries_a_name_through(decodes_ais):
    """Routes, DSC, man overboard, makers' own, group functions, all of AIS, and ISO transport."""
    pgns = [129285, 130074, 129808, 127233, 126720, 130842, 126208, 126983, 130816, 65280, 61184]
    pgns += [*range(129038, 129042), *range(129792, 129817)]
    frames = [frame for pgn in pgns for frame in can_frames(pgn, STATIC)]
    frames.append(
        can_frame(0x1CECFF07, struct.pack("<BHBBHB", 32, len(STATIC), 11, 255, 0xFB02, 1))
    )
    frames += [can_frame(0x1CEBFF07, bytes([n + 1]) + STATIC[7 * n : 7 * n + 7]) for n in range(11)]
    sink = heard("nmea2000", *frames, ais=decodes_ais)
    assert sink.messages.keys() == ({"/boat/vessels"} if decodes_ais else set())
    assert find_identities(everything(sink), KNOWN) == []


def test_a_name_after_the_end_of_a_kept_message_is_refused():
    sink = heard("nmea2000", *can_frames(127489, bytes(26) + NAME.encode()))
    assert (sink.all_bytes, sink.lost("/boat/engine")) == (b"", 1)


def test_a_pseudonym_lasts_as_long_as_its_key_and_is_the_same_over_both_standards():
    def pseudonyms(key):
        sentences = heard("ais", *ais_lines(POSITION), *ais_lines(VOYAGE), key=key)
        frames = heard("nmea2000", *can_frames(129794, STATIC), key=key, ais=True)
        return {v.pseudonym for sink in (sentences, frames) for v in sink.messages["/boat/vessels"]}

    first, second = (pseudonyms(Context().ais_key) for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second


def test_a_driver_remembers_no_mmsi():
    driver = make("ais", serial="unused")
    driver.feed(b"".join(ais_lines(VOYAGE) + ais_lines(POSITION)), NOW_NS)
    remembered = repr(vars(driver._ais.vessels)).encode()
    assert driver.sink.messages["/boat/vessels"][0].pseudonym.encode() in remembered
    assert find_identities(remembered, KNOWN) == []


def test_an_error_of_pyais_is_not_passed_on():
    head, tail = ais_lines(VOYAGE)
    claims_three = with_good_checksum(tail.replace(b",2,2,", b",3,2,"))
    with pytest.raises(ValueError, match="malformed") as raised:
        ais.decode([parse_line(head), parse_line(claims_three)], KEY)
    assert raised.value.__context__ is None


def test_python_can_logs_frames_only_until_a_driver_exists(logged, caplog, monkeypatch):
    for name in "can", "can.bus":
        monkeypatch.setattr(logging.getLogger(name), "filters", [])
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
    channel, frames = uuid.uuid4().hex, can_frames(129794, STATIC)
    with can.Bus(channel, "virtual", receive_own_messages=True) as bus:
        bus.send(can.Message(data=frames[0][8:]))
        bus.recv(30)
    assert struct.pack("<I", MMSI).hex(" ").encode() in logged()

    caplog.clear()
    with wire("serial") as device:
        driver = make("nmea2000", interface="slcan", channel=device.settings["serial"], ais=True)
        driver.connect()
        logging.getLogger("can.bus").addHandler(caplog.handler)
        device.send(b"".join(map(slcan, frames)))
        poll_until(driver, lambda: driver.sink.messages["/boat/vessels"])
        driver.disconnect()
        logging.getLogger("can.bus").removeHandler(caplog.handler)
    logging.getLogger(f"can.made_later_{channel}").error(NAME)
    logging.getLogger("nmea2000.backend").error(NAME)
    assert logged() == b""


def test_an_error_of_python_can_is_not_passed_on(monkeypatch):
    def fail(*_):
        raise can.CanOperationError(NAME)

    monkeypatch.setattr(can.BusABC, "recv", fail)
    driver = make("nmea2000", interface="virtual", channel=uuid.uuid4().hex)
    driver.connect()
    with pytest.raises(LinkError) as raised:
        driver.poll()
    driver.disconnect()
    assert NAME not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("line", TARGETS, ids=lambda line: line[:24].decode())
def test_other_drivers_messages_are_screened(line):
    assert ais.may_hold_ais(b"\x00\x01\x00\x00\x4f\x00\x00\x00" + line.strip() + b"\x00")
    assert ais.may_hold_ais(line.replace(b"*", b"0*"))


def test_the_screen_passes_all_else(captures):
    assert ais.may_hold_ais(ais_lines(POSITION)[0][1:])
    for name in "weather/*.nmea", "gnss/*.nmea", "velodyne/*.pcap":
        assert not any(ais.may_hold_ais(path.read_bytes()) for path in captures.glob(name))
