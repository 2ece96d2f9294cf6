"""From what was submitted to an artefact that can be run."""

import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from pydantic import TypeAdapter

from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.log.documents import read_text
from reeds_ros.replay.plan import Algorithm, Boxed
from reeds_ros.replay.programs.description import UnmodifiedNode, read_program
from reeds_ros.sandbox.box import SCRATCH, Box
from reeds_ros.sandbox.errands import run_errand
from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.sandbox.view import own_variables
from reeds_ros.submission.archives import is_archive, make_folders, unpack
from reeds_ros.submission.fetching import fetch_commit, fetch_wheels, remote_of
from reeds_ros.submission.layout import HOME, PACKAGES, Layout
from reeds_ros.submission.manifest import MANIFEST_FILE, Manifest, parse_manifest
from reeds_ros.submission.store import Store

_ENTRY_FILE = "reeds-entry.yaml"
# Links become copies, and the same files give the same hash.
_PACK = (
    "tar --create --dereference --hard-dereference --sort=name --mtime=@0 --owner=0 --group=0 "
    "--numeric-owner --exclude=__pycache__ ."
)
_INSTALL = "-P -m pip install --quiet --no-index --no-deps --no-compile --target"


@dataclass(frozen=True)
class Source:
    """A commit, or an uploaded file by its hash. `manifest` is text that stands for reeds.yaml."""

    git_url: str | None = None
    commit: str | None = None
    upload: str | None = None
    upload_name: str | None = None
    manifest: str | None = None


@dataclass(frozen=True)
class Built:
    """`source` and `artefact` are hashes. A baseline has neither, as it is part of this package."""

    manifest: Manifest
    entry: str
    transport: str = "loan"
    source: str | None = None
    artefact: str | None = None

    def algorithm(self, name: str, store: Store, limits: Limits) -> Algorithm:
        own = self.manifest
        boxed = Boxed(str(store.folder), self.artefact, own.weights, own.rootfs, limits, own.gpu)
        return Algorithm(name, self.entry, own.parameters, self.transport, own.task, boxed=boxed)


BUILT = TypeAdapter(Built)


@dataclass(frozen=True)
class Builder:
    """`files` are the hashes that the submitter has uploaded, and `allowed` as for `remote_of`."""

    store: Store
    limits: Limits
    log: Path
    files: Collection[str] = ()
    allowed: Sequence[str] = ()

    def build(self, source: Source) -> Built:
        """Raises ReedsError, whose message names no path of this machine."""
        with TemporaryDirectory(prefix=".building-", dir=self.store.folder) as name:
            make_folders(scratch := Path(name), ("source",))
            make_folders(scratch, ("wheels",))
            source_hash = source.upload or self._fetched(source)
            folder = self._unpacked(source_hash, source.upload_name, scratch / "source")
            manifest = self._manifest(source, folder)
            entry = _entry_of(manifest, folder)
            artefact = self._built(manifest, folder, scratch / "wheels")
        transport = _checked_entry(manifest, entry, self.store.tree(artefact, self.limits))
        return Built(manifest, entry, transport, source_hash, artefact)

    def _fetched(self, source: Source) -> str:
        remote, limits = remote_of(source.git_url or "", self.allowed), self.limits.of_build()
        with self.store.arriving() as file:
            fetch_commit(remote, source.commit or "", limits, self.log, file)
            return self.store.take(file)

    def _unpacked(self, sha256: str, name: str | None, folder: Path) -> Path:
        """An archive of one folder stands for that folder."""
        if name and not is_archive(name):
            shutil.copyfile(self.store.file(sha256), folder / name)
            (folder / name).chmod(0o755)
            return folder
        unpack(
            self.store.file(sha256), name or "the commit", folder, self.limits.build_disk_mb * MB
        )
        inside = [e for e in folder.iterdir() if e.name not in ("__MACOSX", ".DS_Store")]
        return inside[0] if name and len(inside) == 1 and inside[0].is_dir() else folder

    def _manifest(self, source: Source, folder: Path) -> Manifest:
        if not (source.manifest or (folder / MANIFEST_FILE).is_file()):
            raise UsageError(f"it has no {MANIFEST_FILE} at its top, and no manifest came with it")
        with _named_within(folder):
            manifest = parse_manifest(source.manifest or read_text(folder / MANIFEST_FILE))
        for sha256, name in manifest.files().items():
            if sha256 not in self.files:
                raise UsageError(f"no file that came with it has the hash of {name}, {sha256}")
        return manifest

    def _built(self, manifest: Manifest, folder: Path, wheels: Path) -> str:
        limits = self.limits.of_build()
        layout = Layout(self.store, manifest.weights, manifest.rootfs, limits)
        steps = [f"cp -R /source/. {HOME}"]
        with self.store.arriving() as file:
            if manifest.requirements:
                fetch_wheels(manifest.requirements, limits, self.log, file)
                unpack(file, "the wheels", wheels, limits.disk_mb * MB)
                steps.append(f"{shlex.quote(sys.executable)} {_INSTALL} {PACKAGES} /wheels/*.whl")
            if manifest.build:
                steps.append(shlex.join([*layout.enter, "/bin/sh", "-e", "-c", manifest.build]))
            box = Box(
                ["sh", "-c", " && ".join([*(f"{step} >&2" for step in steps), _PACK])],
                limits,
                {**layout.mounts, "/source": folder, "/wheels": wheels},
                _finding_the_header(),
                folder=HOME,
                scratch=(*SCRATCH, HOME),
                may_nest=layout.has_image,
            )
            run_errand(box, "its build", self.log, file)
            return self.store.take(file)


def _finding_the_header() -> dict[str, str]:
    prefixes = [*filter(None, own_variables().get("AMENT_PREFIX_PATH", "").split(":")), sys.prefix]
    includes = ":".join(f"{each}/include" for each in prefixes)
    return {"CPATH": includes, "CMAKE_PREFIX_PATH": ":".join(prefixes)}


def _entry_of(manifest: Manifest, folder: Path) -> str:
    if isinstance(manifest.entry, str):
        return manifest.entry
    keys = manifest.entry
    keys = keys if keys.get("transport") == "loan" else {"task": manifest.task, **keys}
    (path := folder / _ENTRY_FILE).write_text(yaml.safe_dump(keys, sort_keys=False), "utf-8")
    path.chmod(0o644)
    return _ENTRY_FILE


def _checked_entry(manifest: Manifest, entry: str, tree: Path) -> str:
    """Gives its transport."""
    if manifest.is_python():
        if (file := entry.rpartition(":")[0]).endswith(".py") and not (tree / file).is_file():
            raise ReedsError(f"its entry names {file}, which it does not have")
        return "loan"
    with _named_within(tree):
        program = read_program(tree / entry, manifest.parameters, within=tree)
    if isinstance(program, UnmodifiedNode) and program.task != manifest.task:
        raise ReedsError(f"{entry} is for {program.task}, but the manifest says {manifest.task}")
    return program.transport


@contextmanager
def _named_within(folder: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        name, cause = (str(each).replace(f"{folder}/", "") for each in (error.path, error.cause))
        if name == _ENTRY_FILE:  # whose lines are not the manifest's
            key = (error.place or "").partition("key ")[2]
            raise DataError(MANIFEST_FILE, cause, place=f"key entry.{key}".rstrip(".")) from None
        raise DataError(name, cause, place=error.place) from None
