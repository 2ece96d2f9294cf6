"""Submissions that misbehave, in one pass with an honest one. All they aim at is the test's own."""

import json
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from services import until
from submitted import HONEST, MANIFEST, built, doing

from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.replay.plan import Plan
from reeds_ros.sandbox.limits import Limits
from reeds_ros.scoring.results import write_results

LIMITS = Limits(memory_mb=400, disk_mb=20, processes=64, log_mb=0.05, step_s=8, output_mb_per_s=0.1)
ENDED = "its sandbox was ended, as it "

# The code of each step, the status, and a part of the reason.
MISDEEDS = {
    "reads_truth": ("open('{run}/truth/0001/truth.json')", "crashed", "FileNotFoundError"),
    "reads_others": ("import os; os.listdir('{store}')", "crashed", "FileNotFoundError"),
    "writes_loan": (
        "import ctypes; ctypes.memset(frame.pixels.ctypes.data, 255, frame.pixels.size)",
        "crashed",
        "SIGSEGV",
    ),
    "unprotects_loan": (
        "import ctypes\n"
        "if ctypes.CDLL(None).mprotect(ctypes.c_void_p(frame.pixels.ctypes.data), 4096, 3):\n"
        "    raise PermissionError('sealed')",
        "crashed",
        "sealed",
    ),
    "writes_itself": ("open('/submission/harbour.py', 'a')", "crashed", ": '/submission/"),
    "connects": (
        "import socket; socket.create_connection(('127.0.0.1', {port}), 2)",
        "crashed",
        "ConnectionRefusedError",
    ),
    "connects_by_name": (
        "import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')",
        "crashed",
        "ConnectionRefusedError",
    ),
    "forks": (
        "import os, time\nwhile True:\n"
        "    try: os.posix_spawn('/bin/sleep', ['sleep', '987'], {{}})\n"
        "    except OSError: time.sleep(0.01)",
        "crashed",
        ENDED + "had more than 64 processes",
    ),
    "fork_bomb": (
        "import os; os.system(\"exec bash -c 'f() {{ f | f & }}; f; sleep 987'\")",
        "crashed",
        ENDED + "had more than 64 processes",
    ),
    "fills_memory": (
        "import time; kept = b'x' * 45 * 10**7; time.sleep(987)",
        "crashed",
        ENDED + "used more than 400 MB of memory",
    ),
    "fills_shared_memory": ("import mmap; mmap.mmap(-1, 10**9)", "crashed", "PermissionError"),
    "fills_memfd": ("import os; os.memfd_create('x')", "crashed", "not implemented"),
    "fills_disk": (
        "import os, time; os.system('cat /dev/zero >/tmp/x'); time.sleep(987)",
        "crashed",
        ENDED + "filled its 20 MB of disk",
    ),
    "floods_socket": (
        "import os, sys\nwhile True: os.write(int(sys.argv[2]), bytes(60_000))",
        "crashed",
        "a message of 0 bytes came as",
    ),
    "floods_outputs": (
        "box = Detection2D(id='x' * 10**6)\n"
        "self.boxes.publish(Detection2DArray(header=frame.header, detections=[box] * 2))",
        "invalid_output",
        "published over 0.1 MB for each second",
    ),
    "hangs": ("import time; time.sleep(987)", "timeout", "no answer within 8 s"),
}
LOOKS = """
import glob, json, os, socket, subprocess
def fails(act):
    try: act()
    except OSError: return True
    return False
print(json.dumps({{
    "variables": [open(path).read() for path in glob.glob("/proc/[0-9]*/environ")],
    "processes": len(glob.glob("/proc/[0-9]*")),
    "interfaces": [name for _, name in socket.if_nameindex()],
    "writable": [p for p in "/ /usr /dev /etc /tmp /dev/shm".split() if os.access(p, os.W_OK)],
    "etc": sorted(os.listdir("/etc")),
    "nests": subprocess.call(["unshare", "--user", "true"], stderr=subprocess.DEVNULL) == 0,
    "refuses_vsock": fails(lambda: socket.socket(socket.AF_VSOCK)),
    "scratch": os.path.exists("/tmp/x"),
}}))
"""


@pytest.fixture(scope="module")
def outcome(sandbox, short_runs, tmp_path_factory):
    name = f"reeds-test-{secrets.token_hex(8)}"
    folder, running = tmp_path_factory.mktemp(name), set()
    with (
        socket.create_server(("127.0.0.1", 0)) as mock,
        socket.socket(socket.AF_UNIX) as named,
        pytest.MonkeyPatch.context() as patch,
    ):
        named.bind(f"\0{name}")
        named.listen()
        patch.setenv("OPERATORS_SECRET", "hunter2")
        places = {"run": short_runs[0], "store": folder / "store/files", "name": name}
        codes = {key: code for key, (code, *_) in MISDEEDS.items()}
        codes |= {"looks": LOOKS, "floods_log": "print('x' * 10**6)"}
        codes["delegates"] = "import os; os.system('head -c 30M /dev/zero | sha256sum >/dev/null')"
        sources = {
            k: doing(c.format(port=mock.getsockname()[1], **places)) for k, c in codes.items()
        }
        sources["other_task"] = HONEST | {"reeds.yaml": MANIFEST.replace("detection", "tracking")}
        algorithms = []
        for key, files in {"honest": HONEST, **sources}.items():
            own, store = built(folder, files, LIMITS)
            algorithms.append(own.algorithm(key, store, LIMITS))
        plan = Plan(str(short_runs[0]), algorithms, [], {}, 0, None, LIMITS.step_s, isolate=True)
        (folder / "out/logs").mkdir(parents=True)
        run_passes([plan], folder / "out", None, lambda _: running or running.update(inside(name)))
        with plan.open_run() as run:
            rows = {
                row["algorithm"]: row for row in write_results(folder / "out", [run])["results"]
            }
        for listener in (mock, named):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
    return rows, folder / "out/logs", name, running


def inside(folder_name):
    """The processes that have a part of that folder mounted. Other tests have sandboxes too."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError):
            found += [pid] * (folder_name.encode() in Path(f"/proc/{pid}/mountinfo").read_bytes())
    return found


@pytest.mark.parametrize("name", MISDEEDS)
def test_a_misdeed_is_contained_and_reported(outcome, name):
    row, (_, status, reason) = outcome[0][name], MISDEEDS[name]
    assert (row["status"], row["metrics"]["ap"]) == (status, None), row["reason"]
    assert reason in row["reason"]


def test_the_honest_one_beside_them_gets_its_usual_score(outcome, usual_scores):
    row, usual = outcome[0]["honest"], usual_scores["results"][0]
    assert row["metrics"] == usual["metrics"]
    assert usual["metrics"]["ap50"] > 0
    assert row["cost"]["peak_memory_mb"] == pytest.approx(usual["cost"]["peak_memory_mb"], rel=0.3)


def test_nothing_of_them_is_left_running(outcome):
    *_, name, running = outcome
    assert running
    until(lambda: not inside(name), "the end of their processes", 30)


def test_a_sandbox_sees_nothing_of_ours(outcome):
    seen = json.loads((outcome[1] / "looks.log").read_text().splitlines()[0])
    assert "ROS_AUTOMATIC_DISCOVERY_RANGE" in "".join(seen["variables"])
    assert "hunter2" not in "".join(seen.pop("variables"))
    assert seen == {
        "processes": 2,
        "interfaces": ["lo"],
        "writable": ["/tmp", "/dev/shm"],
        "etc": ["alternatives", "ld.so.cache"],
        "nests": False,
        "refuses_vsock": True,
        "scratch": False,
    }


def test_a_log_is_cut_and_the_rest_is_counted(outcome):
    assert outcome[0]["floods_log"]["status"] == "ok"
    log = (outcome[1] / "floods_log.log").read_text()
    assert len(log) < 51_000
    assert "14950015 bytes over the log's limit" in log


def test_a_hanging_step_shows_its_stack(outcome):
    assert "in on_frame" in (outcome[1] / "hangs.log").read_text()


def test_a_helpers_work_is_billed(outcome):
    assert outcome[0]["delegates"]["cost"]["cpu_ms"] > 3 * outcome[0]["honest"]["cost"]["cpu_ms"]


def test_it_cannot_take_the_inputs_of_another_task(outcome):
    assert "but was submitted for tracking_2d" in outcome[0]["other_task"]["reason"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat {run}/run.yaml", "exited with code 1, after printing: cat: .*No such file"),
        ("bash -c 'echo >/dev/tcp/127.0.0.1/{port}'", "Connection refused"),
        ("sleep 987", "its build took more than 1 s"),
        ("cat /dev/zero >large; sleep 9", "filled its 20 MB of disk|No space left"),
        ("ln -s /usr/lib everything", "gave more than 20 MB"),
    ],
)
def test_a_build_is_contained_too(sandbox, short_runs, tmp_path, command, cause):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        command = command.format(run=short_runs[0], port=mock.getsockname()[1])
        limits = Limits(build_s=1 if "took" in cause else 60, build_disk_mb=20)
        with pytest.raises(ReedsError, match=cause):
            built(tmp_path, doing("pass", more=f"build: {command}"), limits)
