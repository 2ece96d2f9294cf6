"""What every process of an evaluation is held to: its parent's life, and its own cores."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1


def end_with_parent(parent_pid: int, by: signal.Signals = signal.SIGKILL) -> None:
    """Has the kernel signal this process when its parent ends, so that no pool outlives it."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(by))
    if os.getppid() != parent_pid:
        signal.raise_signal(by)


def thread_limits(cores: int) -> dict[str, str]:
    """The environment that sizes the thread pools of NumPy, OpenCV and PyTorch."""
    libraries = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys((*libraries, "OPENCV_FOR_THREADS_NUM"), str(cores))
