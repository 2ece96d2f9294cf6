"""One sandbox, and the command that makes it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.sandbox.view import visible

SCRATCH = ("/tmp", "/dev/shm")

_NOBODY = "65534"
_STAGE = "/run/reeds"
_STACK_MB = 9
# The kernel's own limits are wider than the warden's, which can say what was passed.
_SPARE_PROCESSES = 16
_OPEN_FILES = 1024


@dataclass(frozen=True)
class Box:
    """`mounts` are read-only, by their path inside. Only the folders of `scratch` can be written.

    With `may_nest`, the program can make a sandbox of its own, and so must be one of ours.
    `devices` are a GPU's files, by their path inside. Its driver needs shared memory too.
    """

    words: Sequence[str]
    limits: Limits
    mounts: Mapping[str, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = "/tmp"
    scratch: Sequence[str] = SCRATCH
    has_network: bool = False
    may_nest: bool = False
    devices: Mapping[str, Path] = field(default_factory=dict)

    def command(self, filter_fd: int, info_fd: int) -> list[str]:
        mounts = {**{str(path): path for path in visible()}, **self.mounts}
        sources = {inside: str(path.resolve()) for inside, path in mounts.items()}
        if os.geteuid():
            return self._unprivileged(sources, filter_fd, info_fd)
        # The kernel limits none of root's processes. So the sandbox is nobody's, who may be unable
        # to reach the sources where they are.
        staged = {inside: f"{_STAGE}/{number}" for number, inside in enumerate(sources)}
        words = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/run"]
        words += ["--perms", "755", "--dir", _STAGE]
        words += [w for inside in sources for w in ("--ro-bind", sources[inside], staged[inside])]
        words += ["setpriv", "--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"]
        return [*words, *self._unprivileged(staged, filter_fd, info_fd)]

    def _unprivileged(self, sources: Mapping[str, str], filter_fd: int, info_fd: int) -> list[str]:
        limits = self.limits
        words = ["bwrap", "--die-with-parent", "--unshare-all", "--unshare-user"]
        words += ["--share-net"] * self.has_network + ["--disable-userns"] * (not self.may_nest)
        words += ["--hostname", "sandbox", "--seccomp", str(filter_fd), "--info-fd", str(info_fd)]
        words += ["--proc", "/proc", "--dev", "/dev"]
        # /dev/full reads as zeros too, but cannot be mapped as shared memory.
        for inside, path in (self.devices or {"/dev/zero": Path("/dev/full")}).items():
            words += ["--dev-bind", str(path.resolve()), inside]
        for folder in self.scratch:
            words += ["--size", str(limits.disk_mb * MB), "--tmpfs", folder]
        words += [word for inside in sources for word in ("--ro-bind", sources[inside], inside)]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", self.folder]
        data_mb = 2 * limits.memory_mb + _STACK_MB * limits.processes
        words += ["prlimit", f"--nproc={limits.processes + _SPARE_PROCESSES}", "--core=0"]
        words += [f"--data={data_mb * MB}", f"--nofile={_OPEN_FILES}", "--rtprio=0"]
        # If the machine runs out of memory after all, the kernel ends a sandbox first.
        words += ["choom", "--adjust", "1000", "--", "env", "--"]
        return [*words, *(f"{name}={value}" for name, value in self.variables.items()), *self.words]
