"""Submissions for the tests: an honest detector, its variants, and ways to pack them."""

import io
import subprocess
import tarfile
from pathlib import Path

from reeds_ros.codec import FrameFormat
from reeds_ros.sandbox.limits import Limits
from reeds_ros.simulation.voyage import write_voyage
from reeds_ros.submission.building import Builder, Source
from reeds_ros.submission.store import Store

EXAMPLES = Path(__file__).parents[1] / "examples"
HARBOUR = (EXAMPLES / "harbour.py").read_text()
MANIFEST = "name: Harbour\ntask: detection_2d\nentry: harbour.py:Harbour\n"
HONEST = {"reeds.yaml": MANIFEST, "harbour.py": HARBOUR}


def short_run(path, seed=0, seconds=3.0):
    write_voyage(
        path, seconds, seed, ["camera"], [], frame_format=FrameFormat(400, 276, 10), rate_hz=5
    )
    return path


def doing(code, name="Other", more=""):
    """The honest detector, which also runs `code` in each step."""
    body = "".join(f"        {line}\n" for line in code.strip().splitlines())
    own = f"\n\nclass Other(Harbour):\n    def on_frame(self, frame):\n{body}"
    return {
        "reeds.yaml": f"name: {name}\ntask: detection_2d\nentry: harbour.py:Other\n{more}",
        "harbour.py": f"{HARBOUR}{own}        super().on_frame(frame)\n",
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def tar_of(files, mode="w:gz"):
    """A value may also be the attributes of a member with no content."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), b""
            if isinstance(content, dict):
                for key, value in content.items():
                    setattr(member, key, value)
            else:
                data = content if isinstance(content, bytes) else content.encode()
                member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def repository(folder, files):
    """Gives its commit."""
    write(folder, files)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Add"]):
        subprocess.run([*git, *words], check=True, timeout=60)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True, timeout=60).strip()


def built(folder, files, limits=None):
    store = Store(folder / "store")
    with store.arriving() as path:
        path.write_bytes(tar_of(files))
        source = Source(upload=store.take(path), upload_name="source.tgz")
    return Builder(store, limits or Limits(), folder / "build.log").build(source), store
