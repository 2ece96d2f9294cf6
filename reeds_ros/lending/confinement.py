"""What our processes are held to: their parent's life, their own cores, and their secrets."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4


def end_with_parent(parent_pid: int, by: signal.Signals = signal.SIGKILL) -> None:
    """Has the kernel signal this process when its parent ends, so that no pool outlives it."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(by))
    if os.getppid() != parent_pid:
        signal.raise_signal(by)


def forbid_core_dumps() -> None:
    """A recording's memory holds AIS identities, their key and passwords, which no disk may get."""
    # Not RLIMIT_CORE, which the kernel ignores when it pipes dumps to a program.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)


def thread_limits(cores: int) -> dict[str, str]:
    """The environment that sizes the thread pools of NumPy, OpenCV and PyTorch."""
    libraries = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*libraries, "OPENCV_FOR_THREADS_NUM"), str(cores))
