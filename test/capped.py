"""Calls functions under a cap on memory and CPU time, each in a fork of one warm process."""

import gc
import os
import pickle
import resource
import subprocess
import sys
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from reeds_ros.cli import main
from reeds_ros.errors import ReedsError
from reeds_ros.log.messages import ENCODED_FRAME, typestore


class Outcome(NamedTuple):
    """`kind` is done, refused, crashed or killed. `text` is the result, message or traceback."""

    kind: str
    text: str


def reeds(*words):
    """Raises what the command says, unless it succeeds."""
    with redirect_stdout(said := StringIO()), redirect_stderr(said):
        code = main([str(word) for word in words])
    if code:
        raise ReedsError(said.getvalue())
    return said.getvalue()


@contextmanager
def capped_calls(*modules):
    """Yields `call(function, *arguments, more_mb, cpu_s)`. `modules` are imported beforehand."""
    command = [sys.executable, "-c", f"import capped; capped.serve({modules})"]
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    # A thread's stack and arena would count as memory, and their number depends on the machine.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    environment = os.environ | threads | {"PYTHONPATH": paths, "OPENCV_FOR_THREADS_NUM": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as server:

        def call(function, *arguments, more_mb=256, cpu_s=5):
            pickle.dump((function, arguments, more_mb, cpu_s), server.stdin)
            server.stdin.flush()
            return Outcome(*pickle.load(server.stdout))

        try:
            yield call
        finally:
            server.kill()


def serve(modules):
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    for module in modules:
        import_module(module)
    typestore(ENCODED_FRAME)  # or each fork would parse the types anew
    gc.freeze()  # and copy every page that the collector visits
    while sys.stdin.buffer.peek(1):
        order = pickle.load(sys.stdin.buffer)
        if not (child := os.fork()):
            answers.write(pickle.dumps(tuple(_outcome(*order))))
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            answers.write(pickle.dumps(("killed", f"exit code {code}")))


def _outcome(function, arguments, more_mb, cpu_s):
    used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + (more_mb << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
    try:
        kind, text = "done", str(function(*arguments))
    except ReedsError as error:
        kind, text = "refused", str(error)
    except Exception:  # noqa: BLE001
        kind, text = "crashed", traceback.format_exc(-3)
    return Outcome(kind, text[-2000:])
