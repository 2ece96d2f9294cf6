"""Runs a sandbox to its end, and keeps what it writes to its standard output."""

import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from reeds_ros.errors import ReedsError, printable
from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.sandbox.warden import Inmate, NoSandboxError, Warden, inner_exit_code

_CHUNK_BYTES = 1 << 20
_QUOTED_BYTES = 300


def run_errand(box: Box, what: str, log: Path, output: Path) -> None:
    """Raises ReedsError, in a sentence about `what`, unless it exits with 0 within its limits."""
    reading_fd, writing_fd = os.pipe()
    logged_bytes = log.stat().st_size if log.exists() else 0
    with Warden() as warden, os.fdopen(reading_fd, "rb", buffering=0) as pipe:
        with os.fdopen(writing_fd, "wb") as theirs:
            inmate = warden.start(box, log, stdout=theirs.fileno())
        _receive(inmate, pipe.fileno(), output, box.limits)
    if inmate.breach:
        raise ReedsError(f"{what} {inmate.breach}")
    if code := inner_exit_code(inmate.process.returncode):
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        said = log.read_bytes()[logged_bytes:].strip()[-_QUOTED_BYTES:] if log.exists() else b""
        last = printable(said.rpartition(b"\n")[2].decode(errors="replace"))
        raise ReedsError(f"{what} {how}" + f", after printing: {last}" * bool(last))


def check_sandbox() -> None:
    """Raises NoSandboxError unless this package can be imported in one."""
    box = Box([sys.executable, "-P", "-c", "import reeds_ros"], Limits(build_s=60))
    with TemporaryDirectory() as folder:
        try:
            run_errand(box, "a trial", Path(folder, "log"), Path(folder, "output"))
        except NoSandboxError:
            raise
        except ReedsError as error:
            raise NoSandboxError(error) from None


def _receive(inmate: Inmate, fd: int, output: Path, limits: Limits) -> None:
    deadline_s, waiting = time.monotonic() + limits.build_s, select.poll()
    waiting.register(fd, select.POLLIN)
    with output.open("wb") as file:
        while (left_s := deadline_s - time.monotonic()) > 0 and waiting.poll(left_s * 1000):
            if not file.write(os.read(fd, _CHUNK_BYTES)):
                break
            if file.tell() > limits.disk_mb * MB:
                inmate.end(f"gave more than {limits.disk_mb} MB")
                return
    with suppress(subprocess.TimeoutExpired):
        inmate.process.wait(max(0.0, deadline_s - time.monotonic()))
        return
    inmate.end(f"took more than {limits.build_s:g} s")
