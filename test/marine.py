"""Made-up AIS and NMEA 2000 input, and real links to send it over."""

import gzip
import json
import os
import select
import socket
import threading
import tty
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import SimpleNamespace

import pyais
from hypothesis import strategies as st
from listening import Listener

from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.sensors.nmea0183 import build_line

KEY = bytes(range(32))
NOW_NS = 1_700_000_000 * 10**9
MMSI = 265_123_456
POSITION = {"type": 1, "mmsi": MMSI, "lat": 57.5, "lon": 11.5}
VOYAGE = {
    "type": 5,
    "mmsi": MMSI,
    "imo": 9_074_729,
    "callsign": "SBQZ7",
    "ship_type": 70,
    "shipname": "MADE UP TRADER",
    "destination": "NOWHERE HARBOUR",
    "draught": 6.5,
    "to_bow": 100,
    "to_stern": 20,
    "to_port": 7,
    "to_starboard": 9,
    "month": 5,
    "day": 17,
    "hour": 9,
    "minute": 30,
}


class CaptureListener(Listener):
    def declare(self, outputs):
        self.outputs = outputs


def make(kind, key=KEY, **settings):
    """A driver named "boat", whose sink is a Listener."""
    cls = driver_class(kind)
    return cls("boat", cls.Settings(**settings), Listener(), Context(ais_key=key))


def heard(kind, *reads, key=KEY, **settings):
    """The sink of a driver that was fed these."""
    link = {"channel": "can0"} if kind == "nmea2000" else {"serial": "unused"}
    driver = make(kind, key, **link, **settings)
    for data in reads:
        driver.feed(data, NOW_NS)
    driver.disconnect()
    return driver.sink


def imported(capture, *pieces, start_ns=None, key=KEY):
    sink = CaptureListener()
    reads = [piece if isinstance(piece, tuple) else (None, piece) for piece in pieces]
    capture(reads, "boat", sink, Context(ais_key=key), start_ns=start_ns)
    return sink


def contents(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def expected(path):
    return json.loads(path.with_name(f"{path.name.partition('.')[0]}.expected.json").read_text())


def values(readings):
    return dict(zip(readings.names, readings.values, strict=True))


def extras(message):
    return {each.key: each.value for each in message.extras}


def ais_lines(fields, kind="VDM", **changes):
    """Encoded by pyais."""
    fields = fields | changes
    lines = pyais.encode_dict(
        fields | {"msg_type": fields["type"]}, talker_id="AI", sentence_type=kind
    )
    return [line.encode() + b"\r\n" for line in lines]


def with_good_checksum(line):
    return build_line(line[1:].rsplit(b"*", 1)[0].decode(), line[:1].decode())


def can_frames(pgn, payload, source=7, counter=0):
    """SocketCAN frames of a broadcast message, as a fast packet if it has over 8 bytes."""
    chunks = [payload]
    if len(payload) > 8:
        body = bytes([len(payload)]) + payload
        starts = enumerate(range(0, len(body), 7))
        chunks = [
            bytes([counter << 5 | n]) + body[at : at + 7].ljust(7, b"\xff") for n, at in starts
        ]
    return [can_frame(3 << 26 | pgn << 8 | source, chunk) for chunk in chunks]


def can_frame(can_id, data):
    return (can_id | 1 << 31).to_bytes(4) + bytes([len(data), 0, 0, 0]) + data.ljust(8, b"\0")


def candump_frames(text):
    fields = (line.split()[2].decode().split("#") for line in text.splitlines())
    return [can_frame(int(can_id, 16), bytes.fromhex(data)) for can_id, data in fields]


def id_of(frame):
    return int.from_bytes(frame[:4]) & ~(1 << 31)


def slcan(frame):
    return f"T{id_of(frame):08X}{frame[4]}{frame[8 : 8 + frame[4]].hex()}\r".encode()


@st.composite
def mutated(draw, data):
    """With some stretches overwritten, dropped, or copied from elsewhere."""
    changed = bytearray(data)
    for _ in range(draw(st.integers(0, 8))):
        at, other = (draw(st.integers(0, len(data))) for _ in range(2))
        new = draw(st.binary(max_size=3) | st.just(data[other : other + 20]) | st.just(b","))
        changed[at : at + draw(st.integers(0, 30))] = new
    return bytes(changed)


def cut(data, places):
    ends = [0, *sorted(place % (len(data) + 1) for place in places), len(data)]
    return [data[start:end] for start, end in pairwise(ends)]


@contextmanager
def wire(kind):
    """A device's end of a pseudo-terminal or of a loopback socket, with `settings` for the driver.

    `send` does not block. `received` is all that the driver has sent, and `unplug` ends the link.
    """
    with {"serial": _terminal, "tcp": _server, "udp": _datagrams}[kind]() as device:
        threads, got = [], bytearray()

        def send(data):
            threads.append(threading.Thread(target=device.write, args=[data], daemon=True))
            threads[-1].start()

        def received():
            while select.select([device.end()], [], [], 0.1)[0]:
                got.extend(os.read(device.end(), 4096))
            return bytes(got)

        device.send, device.received = send, received
        yield device
        for thread in threads:
            thread.join(30)


@contextmanager
def _terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    with open(master, "wb") as file, open(slave, "rb"):  # noqa: PTH123

        def write(data):
            file.write(data)
            file.flush()

        settings = {"serial": os.ttyname(slave)}
        yield SimpleNamespace(settings=settings, write=write, end=file.fileno, unplug=file.close)


@contextmanager
def _server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        accepted = []

        def peer():
            if not accepted:
                accepted.append(server.accept()[0])
            return accepted[0]

        yield SimpleNamespace(
            settings={"tcp": f"127.0.0.1:{server.getsockname()[1]}"},
            write=lambda data: peer().sendall(data),
            end=lambda: peer().fileno(),
            unplug=lambda: peer().close(),
        )
        with suppress(IndexError):
            accepted[0].close()


@contextmanager
def _datagrams():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        settings = {"udp": f"127.0.0.1:{address[1]}"}
        yield SimpleNamespace(settings=settings, write=lambda data: sender.sendto(data, address))
