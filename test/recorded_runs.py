"""Made-up recordings in durable bags, and the marks that crashes leave on them."""

import os
import shutil

from log_fixtures import FORMAT, TEXT, TOPIC, calibration, samples, stamp_ns, text

from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.camera_writer import CameraWriter
from reeds_ros.log.parts import begin_part, new_bag_folder
from reeds_ros.log.verify import verify_run


def begin(path, host="port", **changes):
    options = {
        "run_id": "trip",
        "rig_name": "boat",
        "roles": {},
        "simulated": True,
        "calibration": calibration(),
        "description": {"name": "boat"},
        "hosts": [host],
        "resume": False,
    }
    begin_part(path, host=host, **(options | changes))
    return path


def record(run, host="port", *, count=30, codec="bitplane", synced=0, disk=None, **options):
    """A camera that loses frames 7 and 8, and notes, in one bag that is left open.

    Every second frame is flushed, and all before the frame `synced` is synced.
    """
    options.setdefault("segment_bytes", 20_000)
    bag = BagWriter(new_bag_folder(run, host, "bow", disk), durable=True, **options)
    camera = CameraWriter(bag, TOPIC, calibration(), FORMAT, codec=codec, clock_source=5)
    for number in range(count):
        if number not in (7, 8):
            camera.write(stamp_ns(number), samples(number), sequence=number)
        bag.write("/notes", TEXT, stamp_ns(number), text(f"note {number}"))
        if number % 2 or number == count - 1:
            bag.flush()
        if number == synced - 1:
            bag.sync()
    return bag


def notes(run, host, device, count=5, disk=None, first=0, size=1):
    """A closed bag with the stream /DEVICE/notes."""
    folder = new_bag_folder(run, host, device, disk)
    with BagWriter(folder, durable=True, segment_bytes=2000) as bag:
        for number in range(first, first + count):
            bag.write(f"/{device}/notes", TEXT, stamp_ns(number), text(f"note {number}" * size))
    return folder


def segments(folder):
    return sorted(folder.glob("*.mcap"), key=lambda path: int(path.stem.rpartition("_")[2]))


def zero(path, start, end=None):
    end = min(path.stat().st_size, end or 1 << 60)
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(max(0, end - start)), start)


def files(folder):
    """The bytes of every file, by its path in the folder."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def fresh_copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target, symlinks=True)


def whole(path):
    run = open_run(path)
    assert verify_run(run) == []
    return run
