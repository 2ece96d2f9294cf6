"""Simulated ANavS output, built from the description of its format and none of the product."""

import struct
from datetime import UTC, datetime, timedelta

# A place on the equator at 90 degrees east lies on the y axis, one radius plus its height out.
PLACE, ECEF = (0.0, 90.0, 40.0), (0.0, 6378177.0, 0.0)
# 2024-06-15T12:00:00Z is Saturday noon of GPS week 2318, plus 18 leap seconds.
NOON_NS, WEEK, NOON_S = 1_718_452_800 * 10**9, 2318, 6.5 * 86400 + 18
AIS = b"!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24\r\n"


def framed(payload, kind=b"\x02\xe0"):
    body = kind + struct.pack("<H", len(payload)) + payload
    a = b = 0
    for byte in body:
        a = (a + byte) % 256
        b = (b + a) % 256
    return b"\xb5\x62" + body + bytes([a, b])


def solution(after_s=0.0, *, week=WEEK, place=PLACE, ecef=ECEF, angles=(30, 5, -10), tail=b""):
    payload = bytearray(265)
    struct.pack_into("<BHHd", payload, 0, 1, 0x1234, week, NOON_S + after_s)
    for offset, three in {
        25: place,
        49: ecef,
        73: (100, 200, 300),
        97: (0.01, 0.02, 0.03),
        121: (1, 2, 3),
        145: (0.1, 0.2, 0.3),
        169: (7, 8, 9),
        217: angles,
        241: (0.4, 0.5, 0.6),
    }.items():
        struct.pack_into("<3d", payload, offset, *three)
    return framed(bytes(payload) + tail)


def sentence(body):
    total = 0
    for byte in body.encode():
        total ^= byte
    return f"${body}*{total:02X}\r\n".encode()


def clock(after_s):
    return f"{datetime(2024, 6, 15, 12, tzinfo=UTC) + timedelta(seconds=after_s):%H%M%S.%f}"[:-3]


def gga(after_s=0.0, quality=4):
    place = "5742.0000,N,01154.0000,E"
    return sentence(f"GNGGA,{clock(after_s)},{place},{quality},17,0.7,2.5,M,36.0,M,1.5,0000")
