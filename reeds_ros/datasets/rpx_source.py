"""The files that an RPX manifest names: in a folder or on Hugging Face, loose or in shards."""

import re
import shutil
import tarfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from reeds_ros.datasets.image_files import MAX_FILE_BYTES
from reeds_ros.errors import DataError, UsageError

# RPX's manifests name the files as if each capture's shards were unpacked under `extracted`.
_UNPACKED = re.compile(r"extracted/(scenes/[^/]+/[^/]+)/((rgb|depth|sam2/masks|cam_pose)/.+)")
_SHARDS = {
    "rgb": "rgb.tar",
    "depth": "depth.tar",
    "sam2/masks": "labels/masks/v1.tar",
    "cam_pose": "labels/cam_pose/v1.tar",
}
_TIMEOUT_S = 60

# Gives a file by its name in the data set. It may not exist.
Fetch = Callable[[str], Path]


def from_hub(repository: str, revision: str) -> Fetch:
    """Downloads each file when it is asked for, into Hugging Face's cache."""
    if not re.fullmatch(r"[0-9a-f]{40}", revision):
        raise UsageError(
            f"{revision!r:.60} is not a commit's 40 digits; a branch or a tag can move, "
            "and then the same command would import other data"
        )
    import huggingface_hub as hub  # slow to import

    def fetch(name: str) -> Path:
        where = f"{repository}@{revision[:8]}"
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise DataError(where, f"the name {name!r:.80} leads out of the data set")
        try:
            return Path(
                hub.hf_hub_download(
                    repository,
                    name,
                    repo_type="dataset",
                    revision=revision,
                    etag_timeout=_TIMEOUT_S,
                )
            )
        except Exception as error:  # the client passes on the errors of several libraries
            cause = " ".join(str(error).split())
            raise DataError(f"{where}/{name}", f"it cannot be downloaded: {cause:.300}") from error

    return fetch


class Files:
    """One clip's. Members of shards are unpacked into `scratch`, under names of our own."""

    def __init__(self, fetch: Fetch, root: Path | None, scratch: Path, stack: ExitStack) -> None:
        self._fetch, self._root, self._scratch, self._stack = fetch, root, scratch, stack
        self._shards: dict[str, tuple[Path, tarfile.TarFile, dict[str, tarfile.TarInfo]]] = {}
        self._found: dict[str, Path] = {}

    def path(self, name: str) -> Path:
        name = name.replace("\\", "/")
        if "\0" in name:
            raise DataError(repr(name), "no file can have this name")
        if name not in self._found:
            packed = _UNPACKED.fullmatch(name)
            if packed and not (self._root and (self._root / name).exists()):
                self._found[name] = self._unpack(f"{packed[1]}/{_SHARDS[packed[3]]}", packed[2])
            else:
                self._found[name] = self._fetch(name)
        return self._found[name]

    def _unpack(self, shard: str, name: str) -> Path:
        target = self._scratch / str(len(self._found)) / PurePosixPath(name).name
        path = self._shards[shard][0] if shard in self._shards else self._fetch(shard)
        try:
            if shard not in self._shards:
                archive = self._stack.enter_context(tarfile.open(path))  # noqa: SIM115
                members = {each.name.removeprefix("./"): each for each in archive if each.isfile()}
                self._shards[shard] = path, archive, members
            _, archive, members = self._shards[shard]
            if name not in members or (content := archive.extractfile(members[name])) is None:
                raise DataError(path, f"it has no {name}")
            if members[name].size > MAX_FILE_BYTES:
                raise DataError(path, f"its {name} is over the limit of 1 GiB")
            target.parent.mkdir()
            with target.open("xb") as file:
                shutil.copyfileobj(content, file)
        except FileNotFoundError:
            raise DataError(path, f"the shard is missing, and {name} is not unpacked") from None
        except (tarfile.TarError, EOFError) as error:
            raise DataError(path, f"it is not a whole tar file: {error}") from None
        return target
