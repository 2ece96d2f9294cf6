import struct

import pytest
from identities import find_identities, find_in_folder, identities
from marine import MMSI, VOYAGE, ais_lines, expected
from pyais.stream import IterMessages

LINES = ais_lines(VOYAGE)
PAYLOAD = next(iter(IterMessages(LINES))).payload
BITS = "".join(f"{code - 48 - 8 * (code > 88):06b}" for code in PAYLOAD)


def packed(bits):
    return int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8)


@pytest.fixture
def known(tmp_path):
    (tmp_path / "log").write_bytes(b"".join(LINES))
    return identities(tmp_path / "log")


@pytest.mark.parametrize(
    ("planted", "form"),
    [
        (b"MADE UP TRADER", "text"),
        (b"to Nowhere Harbour", "text"),
        (b"sbqz7", "text"),
        (b"mmsi=265123456,", "text"),
        (b"IMO9074729", "text"),
        ("Made up trader".encode("utf-16-le"), "UTF-16"),
        ("265123456".encode("utf-16-be"), "UTF-16"),
        (struct.pack("<I", MMSI), "32-bit"),
        (struct.pack(">Q", 9_074_729), "32-bit"),
        (struct.pack("<d", MMSI), "double"),
        (struct.pack(">d", MMSI), "double"),
        (LINES[0], "armoured payload"),
        (PAYLOAD[:7], "armoured payload"),
        (PAYLOAD[20:34], "armoured payload"),
        (packed(BITS), "payload bits"),
        (packed("101" + BITS[:48]), "payload bits"),
        (packed(BITS[111:232]), "six-bit text"),
    ],
)
@pytest.mark.parametrize("around", [b"", b"\x00\x01\x02"])
def test_a_planted_identity_is_found(known, planted, form, around):
    assert form in {found for found, _ in find_identities(around + planted + around, known)}


@pytest.mark.parametrize("data", [b"", b"abc", bytes(1000), bytes(range(256)), b"265123457 SBQZ8"])
def test_nothing_is_found_where_nothing_is(known, data):
    assert find_identities(data, known) == []


def test_a_folder_is_searched_with_its_file_names(known, tmp_path):
    (tmp_path / "run/bags").mkdir(parents=True)
    (file := tmp_path / f"run/bags/{MMSI}.txt").write_text("bound for NOWHERE HARBOUR")
    found = find_in_folder(tmp_path / "run", known)
    assert found == [(file, "text", str(MMSI)), (file, "text", "NOWHERE HARBOUR")]


@pytest.mark.parametrize("name", ["ais/gpsd_ais_mixed.nmea", "ais/nais400.nmea"])
def test_the_identities_of_an_ais_capture_include_the_expected(captures, name):
    known, ais = identities(captures / name), expected(captures / name)["ais"]
    first = ais["first_by_type"]["5"]
    assert {first["mmsi"], first["imo"]} <= known.numbers
    assert len(known.numbers) >= ais["distinct_mmsi"]
    assert {first["shipname"], first["callsign"], first["destination"]} <= known.texts


def test_the_identities_of_an_nmea2000_capture_include_the_expected(captures):
    path = captures / "nmea2000/engine_running.actisense.gz"
    known, first = identities(path), expected(path)["first"]["129794"]["fields"]
    assert first["userId"] in known.numbers
    assert {first["name"], first["callsign"]} <= known.texts
