"""Keeps every test's ROS traffic on this machine, and finds what tests need from outside."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

WORKER = os.environ.get("PYTEST_XDIST_WORKER")
# Workers have one parent, so no two of them have the same domain.
_OWN_NUMBER = os.getppid() + int(WORKER.removeprefix("gw")) if WORKER else os.getpid()

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(1 + _OWN_NUMBER % 100)
os.environ.pop("ROS_STATIC_PEERS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "evaluation"
# They are long and would come late, when one worker would be left with them.
_FIRST = ("test/service/test_ray.py", "test/test_faults.py", "test/test_limits.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_FIRST))


def missing(what):
    """Skips on a developer's machine; under CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def data():
    """The folder of other people's test data, which is read in place."""
    if not DATA.is_dir():
        missing(f"the test data folder {DATA}")
    return DATA


@pytest.fixture(scope="session")
def captures(data):
    """The folder of other people's sensor captures, which is read in place."""
    return data.parent / "sensors"


@pytest.fixture(scope="session")
def program():
    """Finds a system program by name."""
    return lambda name: shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the path that `make(path)` has written, in this worker or in another."""
    base = tmp_path_factory.getbasetemp()

    def made(name, make):
        folder = (base.parent if WORKER else base) / "made_once" / name
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock"), timeout=500):
            if not (done := folder.with_suffix(".done")).exists():
                shutil.rmtree(folder / "run", ignore_errors=True)
                make(folder / "run")
                done.touch()
        return folder / "run"

    return made


@pytest.fixture(scope="session")
def voyage(made_once):
    """The folder of a simulated run as long as the demo's. It is shared: do not change it."""
    from reeds_ros.simulation import DEMO_SECONDS, simulate

    return made_once("voyage", partial(simulate, seconds=DEMO_SECONDS, seed=0, truth=()))


@pytest.fixture(scope="session")
def busy_channel(made_once):
    """Five whole seconds to label, with a camera, a lidar, a radar and AIS. Do not change it."""
    from reeds_ros.codec import FrameFormat
    from reeds_ros.simulation.voyage import write_voyage

    sensors, small = ["camera", "lidar", "radar", "ais"], FrameFormat(800, 550, bit_depth=10)
    write = partial(write_voyage, frame_format=small, rate_hz=10)
    return made_once("busy_channel", lambda path: write(path, 4.15, 0, sensors, ["boxes_3d"]))


@pytest.fixture(scope="session")
def vulkan():
    """Any driver will do. In CI it is Mesa's lavapipe, which runs on the CPU."""
    from reeds_ros.algorithm import vulkan_gpu
    from reeds_ros.errors import UsageError

    try:
        return vulkan_gpu()
    except UsageError as error:
        return missing(str(error))


@pytest.fixture(scope="session")
def cuda():
    """The name of an NVIDIA GPU that PyTorch and CuPy can use. CI has none."""
    torch, _ = (pytest.importorskip(name) for name in ("torch", "cupy"))
    if not torch.cuda.is_available():
        pytest.skip("there is no NVIDIA GPU")
    return torch.cuda.get_device_name()


@pytest.fixture
def chromium(program, own_network):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def small_voyage(made_once):
    """A simulated run of 2.1 s with every kind of truth. It is shared: do not change it.

    It has a stereo pair of 800x550 at 20 Hz, a lidar, an IMU, and most of one turn of a radar.
    """
    from reeds_ros.codec import FrameFormat
    from reeds_ros.simulation.voyage import write_voyage

    sensors, small = ["stereo", "lidar", "radar", "imu"], FrameFormat(800, 550, bit_depth=10)
    write = partial(write_voyage, frame_format=small, rate_hz=20)
    return made_once("small_voyage", lambda path: write(path, 2.1, 0, sensors, ["all"]))


@pytest.fixture(scope="session")
def quay_run(made_once):
    """The folder of the run of `quay_scene`. It is shared: do not change it."""
    import quay_scene

    return made_once("quay", quay_scene.write)


@pytest.fixture
def own_network(program):
    """Runs the test, and all that it starts, in a network namespace of its own."""
    from namespaces import Namespace

    program("ip")
    with Namespace() as namespace, namespace.entered():
        yield namespace


@pytest.fixture
def small_disk(tmp_path):
    """A 64 MB file system, mounted where only a process of this test's has it."""
    folder = tmp_path / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=64m small "$0" && echo mounted && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, folder], **pipes) as holder:
        if not holder.stdout.readline():
            missing("the right to mount a file system")
        yield holder.pid, folder


@pytest.fixture
def aravis(own_network):
    """The library, for a test in a network namespace of its own."""
    try:
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis
    except (ImportError, ValueError):
        missing("Aravis")
    return Aravis


@pytest.fixture(scope="session")
def sandbox(program):
    from reeds_ros.sandbox.errands import check_sandbox

    program("bwrap")
    check_sandbox()


@pytest.fixture(scope="session")
def short_runs(made_once):
    """Two simulated runs of 15 small frames, with poses and boxes. Do not change them."""
    from submitted import short_run

    return [made_once(f"short{seed}", partial(short_run, seed=seed)) for seed in range(2)]


@pytest.fixture(scope="session")
def usual_scores(short_runs, made_once):
    """The example detector's evaluation on them, with no sandbox and no service."""
    from submitted import EXAMPLES

    from reeds_ros.evaluation import evaluate

    def write(path):
        path.write_text(json.dumps(evaluate(short_runs, f"{EXAMPLES}/harbour.py:Harbour")))

    return json.loads(made_once("usual_scores", write).read_text())


@pytest.fixture(scope="session")
def postgres(program):
    from services import Postgres

    with Postgres.running(Path(program("initdb")).resolve().parent) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )
