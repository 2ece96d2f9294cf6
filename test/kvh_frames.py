"""Simulated KVH output, built from the description of its format and none of the product."""

import os
import re
import select
import struct
import threading
import time
import tty
from contextlib import suppress

HEALTHY = bytes.fromhex("FE8100AA 7F7F7F7F7F7F 23")
FIELD_GAUSS = (0.15, -0.02, 0.48)


def _table_entry(byte):
    value = byte << 24
    for _ in range(8):
        value = (value << 1 ^ 0x04C11DB7 if value >> 31 else value << 1) & 0xFFFFFFFF
    return value


_TABLE = [_table_entry(byte) for byte in range(256)]


def slow_crc(data):
    value = 0xFFFFFFFF
    for byte in data:
        value = (value << 8 & 0xFFFFFFFF) ^ _TABLE[value >> 24 ^ byte]
    return value


def frame(number, layout="C", *, values=None, status=0x77, temperature=31):
    """Unless `values` are given, gyro x holds the number, by which a test knows the sample."""
    body = b"\xfe\x81\xff" + {"A": b"\x55", "B": b"\x56", "C": b"\x57"}[layout]
    body += struct.pack(">6f", *(values or (number, 0, 0, 0, 0, 1)))
    if layout == "B":
        body += struct.pack(">I", (2**32 - 200_000 + number * 1000) % 2**32)
    if layout == "C":
        body += struct.pack(">f", (temperature, *FIELD_GAUSS)[number % 4])
    body += bytes([status, number % 128])
    if layout != "C":
        body += struct.pack(">h", temperature)
    return body + struct.pack(">I", slow_crc(body))


class Unit:
    """A simulated unit on a pseudo-terminal, from the factory. It turns at 0.5 rad/s about z.

    Like a real one it samples on while it is being configured. What does not fit in the terminal
    waits, so a busy machine loses nothing but what is in `dropped`.
    """

    def __init__(self, *, typed=b"", refuses=None, self_test=HEALTHY, **settings):
        self.settings = {
            "CONFIG": "0",
            "OUTPUTFMT": "A",
            "ROTFMT": "DELTA",
            "DR": "1000",
        } | settings
        self.commands, self.dropped, self._unsent = [], set(), bytearray()
        self._typed, self._refuses, self._self_test = typed, refuses, self_test
        self._end, self._port = os.openpty()
        tty.setraw(self._port)
        os.set_blocking(self._end, False)
        self.path = os.ttyname(self._port)
        self.start_ns = time.time_ns()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        os.close(self._end)
        os.close(self._port)

    def _run(self):
        sent = 0
        while not self._stopping.is_set():
            readable, _, _ = select.select([self._end], [self._end] * bool(self._unsent), [], 0.004)
            if readable:
                *lines, self._typed = re.split(rb"[\r\n]", self._typed + os.read(self._end, 999))
                for line in filter(None, lines):
                    self._obey(line.decode("latin-1"))
            due = (time.time_ns() - self.start_ns) // 10**6 + 1
            if self.settings["CONFIG"] == "0":
                turn = 0.5 if self.settings["ROTFMT"] == "RATE" else 0.0005
                self._unsent += b"".join(
                    frame(n, self.settings["OUTPUTFMT"], values=(n, 0, turn, 0, 0, 1))
                    for n in range(sent, due)
                    if n not in self.dropped
                )
            sent = due
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._end, self._unsent)]

    def _obey(self, command):
        self.commands.append(command)
        name, _, value = command[1:].partition(",")
        if command == "?BIT":
            self._unsent += self._self_test
        elif name == "CONFIG" and value != self.settings["CONFIG"] and value in ("0", "1"):
            self.settings["CONFIG"] = value
            if value == "1":
                self._unsent[:] = b"CONFIG,1\r\n"
        elif self.settings["CONFIG"] == "1":
            if name in ("CONFIG", self._refuses) or not re.fullmatch(r"=[A-Z]+,\w+", command):
                self._unsent += b"INVALID\r\n"
            else:
                self.settings[name] = value
                self._unsent += f"{name},{value}\r\n".encode()
