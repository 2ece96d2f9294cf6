"""Keeps every test's ROS traffic on this machine, and finds what tests need from outside."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
os.environ.pop("ROS_STATIC_PEERS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "evaluation"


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
def voyage(tmp_path_factory):
    """The folder of a simulated run as long as the demo's. It is shared: do not change it."""
    from reeds_ros.simulation import DEMO_SECONDS, simulate

    path = tmp_path_factory.mktemp("voyage") / "run"
    simulate(path, seconds=DEMO_SECONDS, seed=0, truth=())
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def busy_channel(tmp_path_factory):
    """Five whole seconds to label, with a camera, a lidar, a radar and AIS. Do not change it."""
    from reeds_ros.codec import FrameFormat
    from reeds_ros.simulation.voyage import write_voyage

    path = tmp_path_factory.mktemp("busy_channel") / "run"
    sensors, small = ["camera", "lidar", "radar", "ais"], FrameFormat(800, 550, bit_depth=10)
    write_voyage(path, 4.15, 0, sensors, ["boxes_3d"], frame_format=small, rate_hz=10)
    return path


@pytest.fixture(scope="session")
def vulkan():
    """Any driver will do. In CI it is Mesa's lavapipe, which runs on the CPU."""
    from reeds_ros.algorithm import vulkan_gpu
    from reeds_ros.errors import UsageError

    try:
        return vulkan_gpu()
    except UsageError as error:
        return missing(str(error))


@pytest.fixture
def chromium(program, own_network):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def small_voyage(tmp_path_factory):
    """A simulated run of 2.1 s with every kind of truth. It is shared: do not change it.

    It has a stereo pair of 800x550 at 20 Hz, a lidar, an IMU, and most of one turn of a radar.
    """
    from reeds_ros.codec import FrameFormat
    from reeds_ros.simulation.voyage import write_voyage

    path = tmp_path_factory.mktemp("small_voyage") / "run"
    sensors, small = ["stereo", "lidar", "radar", "imu"], FrameFormat(800, 550, bit_depth=10)
    write_voyage(path, 2.1, 0, sensors, ["all"], frame_format=small, rate_hz=20)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def quay_run(tmp_path_factory):
    """The folder of the run of `quay_scene`. It is shared: do not change it."""
    import quay_scene

    quay_scene.write(path := tmp_path_factory.mktemp("quay") / "run")
    return path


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
def short_runs(tmp_path_factory):
    """Two simulated runs of 15 small frames, with poses and boxes. Do not change them."""
    from submitted import short_run

    return [short_run(tmp_path_factory.mktemp("short") / "run", seed) for seed in range(2)]


@pytest.fixture(scope="session")
def usual_scores(short_runs):
    """The example detector's evaluation on them, with no sandbox and no service."""
    from submitted import EXAMPLES

    from reeds_ros.evaluation import evaluate

    return evaluate(short_runs, f"{EXAMPLES}/harbour.py:Harbour")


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
