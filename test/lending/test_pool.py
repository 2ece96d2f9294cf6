import ctypes
import fcntl
import mmap
import os
from pathlib import Path

import numpy as np
import pytest

from reeds_ros.errors import ReedsError
from reeds_ros.lending.pool import BorrowedPool, Pool


@pytest.fixture
def pool():
    pool = Pool("test", 5000, 3)
    yield pool
    pool.close()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda fd: os.pwrite(fd, b"x", 0),
        lambda fd: mmap.mmap(fd, 0),
        lambda fd: os.ftruncate(fd, 0),
        lambda fd: os.ftruncate(fd, 1 << 20),
        lambda fd: fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE),
        lambda fd: Path(f"/proc/self/fd/{fd}").write_bytes(b"x"),
    ],
    ids=["write", "map", "shrink", "grow", "seal", "reopen"],
)
def test_the_kernel_refuses_a_write_or_a_resize(pool, attempt):
    with pytest.raises(PermissionError):
        attempt(pool.fd)


def test_a_borrower_sees_the_lenders_pages_and_cannot_make_them_writable(pool):
    view = np.frombuffer(BorrowedPool(os.dup(pool.fd), pool.slot_bytes).memory, np.uint8)
    pool.memory[7] = 42
    assert view[7] == 42
    libc, address = ctypes.CDLL(None), ctypes.c_void_p(view.ctypes.data)
    assert libc.mprotect(address, 4096, mmap.PROT_READ | mmap.PROT_WRITE) == -1
    assert libc.madvise(address, 4096, mmap.MADV_REMOVE) == -1
    assert view[7] == 42


def test_a_slot_is_reused_only_when_every_holder_has_released_it(pool):
    first = pool.take()
    pool.hold(first)
    pool.release(first)
    assert first not in (pool.take(), pool.take())
    with pytest.raises(ReedsError, match="all 3 slots"):
        pool.take()
    pool.release(first)
    assert pool.take() == first
