"""The system calls that a sandbox refuses."""

import errno
import mmap
import socket
from functools import cache
from tempfile import TemporaryFile

# Memory that no process is charged for. Libraries do without a call that seems to be missing.
# A GPU's driver cannot do without the first.
_UNCOUNTED = ("memfd_create", "memfd_secret", "shmget", "msgget", "semget", "mq_open")
# Ways out of the namespaces, or wide doors to the kernel.
_DANGEROUS = (
    *("add_key", "keyctl", "request_key", "syslog", "bpf", "perf_event_open", "userfaultfd"),
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
)
# Others, such as AF_VSOCK, are not bound to a network namespace.
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)


@cache
def filter_program(*, has_gpu: bool = False) -> bytes:
    """As bubblewrap takes it. Raises RuntimeError without libseccomp."""
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for name in (*_UNCOUNTED[has_gpu:], *_DANGEROUS):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    shared = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS
    is_shared = seccomp.Arg(3, seccomp.MASKED_EQ, shared, shared)
    if not has_gpu:
        rules.add_rule(seccomp.ERRNO(errno.EPERM), "mmap", is_shared)
    others = [seccomp.Arg(0, seccomp.EQ, n) for n in range(max(_FAMILIES)) if n not in _FAMILIES]
    for family in (*others, seccomp.Arg(0, seccomp.GT, max(_FAMILIES))):
        for name in ("socket", "socketpair"):
            rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), name, family)
    with TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
