"""Starts sandboxes, keeps their logs, and ends any that passes a limit."""

import json
import os
import resource
import select
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from reeds_ros.errors import ReedsError
from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.limits import MB
from reeds_ros.sandbox.system_calls import filter_program
from reeds_ros.sandbox.usage import breach
from reeds_ros.sandbox.view import own_variables

_WATCH_EVERY_S = 0.05
_MOST_WATCHING = 0.05  # of one core
_STARTING_S = 30.0
_PIPE_BYTES = 1 << 16
_SIGNALLED = 128  # bubblewrap adds the signal to it


class NoSandboxError(ReedsError):
    def __init__(self, cause: object) -> None:
        super().__init__(
            f"no sandbox can be made here, so no submission is run: {cause}. It takes bubblewrap "
            "0.8, libseccomp and user namespaces; see docs/operating.md"
        )


class Inmate:
    """A sandbox that has been started. `breach` is why it was ended, if it was."""

    def __init__(self, box: Box, log: Path, fds: Sequence[int], stdout: int | None) -> None:
        self.breach: str | None = None
        self.log_fd, printing_fd = os.pipe()
        self._box, self._log, self._logged_bytes = box, log, 0
        os.set_blocking(self.log_fd, False)
        os.fchmod(printing_fd, 0o666)  # so that its user can open /dev/stderr
        info_fd, telling_fd = os.pipe()
        with ExitStack() as stack:
            stack.callback(os.close, info_fd)
            try:
                rules = stack.enter_context(TemporaryFile())
                os.pwrite(rules.fileno(), filter_program(has_gpu=bool(box.devices)), 0)
                self.process = subprocess.Popen(
                    box.command(rules.fileno(), telling_fd),
                    stdin=subprocess.DEVNULL,
                    stdout=printing_fd if stdout is None else stdout,
                    stderr=printing_fd,
                    pass_fds=[*fds, rules.fileno(), telling_fd],
                    env=own_variables(),
                    start_new_session=True,
                )
            except (OSError, RuntimeError) as error:
                os.close(self.log_fd)
                raise NoSandboxError(error) from None
            finally:
                os.close(printing_fd)
                os.close(telling_fd)
            self._init_pid, self._namespace = self._identity(info_fd)

    def inspect(self) -> None:
        if not self.breach and (cause := breach(self._box, self._init_pid, self._namespace)):
            self.end(cause)

    def end(self, cause: str) -> None:
        self.breach = self.breach or cause
        self.kill()

    def kill(self) -> None:
        """Its first process cannot leave the group, and the kernel ends all the others with it."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def relay_log(self) -> bool:
        """False at its end. What comes past the limit is counted and dropped."""
        try:
            data = os.read(self.log_fd, _PIPE_BYTES)
        except BlockingIOError:
            return True
        if kept := data[: max(0, self._most_log_bytes() - self._logged_bytes)]:
            self._write(kept)
        self._logged_bytes += len(data)
        return bool(data)

    def close(self) -> None:
        self.kill()
        self.relay_log()
        os.close(self.log_fd)
        if (over := self._logged_bytes - self._most_log_bytes()) > 0:
            self._write(f"\n[reeds] {over} bytes over the log's limit were dropped\n".encode())

    def _most_log_bytes(self) -> int:
        return round(self._box.limits.log_mb * MB)

    def _write(self, data: bytes) -> None:
        with suppress(OSError), self._log.open("ab") as file:  # a full disk must not end the watch
            file.write(data)

    def _identity(self, info_fd: int) -> tuple[int, int]:
        text, waiting = b"", select.poll()
        waiting.register(info_fd, select.POLLIN)
        while b"}" not in text:
            if not (waiting.poll(_STARTING_S * 1000) and (more := os.read(info_fd, _PIPE_BYTES))):
                self.kill()
                self.process.wait()
                with os.fdopen(self.log_fd, "rb", buffering=0) as said:
                    cause = (said.read(1000) or b"").decode(errors="replace").strip()
                raise NoSandboxError(cause or "bubblewrap did not start")
            text += more
        info = json.loads(text)
        return info["child-pid"], info["pid-namespace"]


class Warden:
    """One thread for all. The thread that starts a sandbox must outlive it."""

    def __init__(self) -> None:
        self._inmates: dict[int, Inmate] = {}  # by `log_fd`
        self._logs = select.epoll()
        self._lock, self._is_over = threading.Lock(), False
        self._thread = threading.Thread(target=self._watch, name="warden", daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        if self._thread.ident:
            self._thread.join()
        for inmate in self._inmates.values():
            inmate.close()
            inmate.process.wait()
        self._logs.close()

    def start(
        self, box: Box, log: Path, fds: Sequence[int] = (), stdout: int | None = None
    ) -> Inmate:
        """It inherits `fds`. Raises NoSandboxError."""
        if not self._thread.ident:
            most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
            self._thread.start()
        inmate = Inmate(box, log, fds, stdout)
        with self._lock:
            self._inmates[inmate.log_fd] = inmate
            self._logs.register(inmate.log_fd, select.EPOLLIN)
        return inmate

    def _watch(self) -> None:
        due_s = 0.0
        while not self._is_over:
            for fd, _ in self._logs.poll(max(0, min(due_s - time.monotonic(), _WATCH_EVERY_S))):
                if not self._inmates[fd].relay_log():
                    self._logs.unregister(fd)
            if time.monotonic() >= due_s:
                with self._lock:
                    inmates = list(self._inmates.values())
                before_s = time.thread_time()
                for inmate in inmates:
                    if inmate.process.returncode is None:
                        inmate.inspect()
                taken_s = time.thread_time() - before_s
                due_s = time.monotonic() + max(_WATCH_EVERY_S, taken_s / _MOST_WATCHING)


def inner_exit_code(code: int) -> int:
    """As subprocess gives it: negative for a signal."""
    return _SIGNALLED - code if _SIGNALLED < code <= _SIGNALLED + signal.SIGRTMAX else code
