"""Files that are named by their SHA-256, and what they unpack to."""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log.files import new_folder, sync_disk, sync_path
from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.submission.archives import unpack
from reeds_ros.submission.images import unpack_image


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    """`files` is kept for good. `unpacked` can be deleted while nothing runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        for name in ("files", "unpacked"):
            (self.folder / name).mkdir(0o700, parents=True, exist_ok=True)

    def file(self, sha256: str) -> Path:
        return self.folder / "files" / sha256

    @contextmanager
    def arriving(self) -> Iterator[Path]:
        """A place to write a file for `take`."""
        try:
            yield (path := self.file(f".arriving-{secrets.token_hex(8)}"))
        finally:
            path.unlink(missing_ok=True)

    def take(self, path: Path) -> str:
        path.chmod(0o644)
        sync_path(path)
        path.replace(self.file(sha256 := sha256_of(path)))
        sync_path(path.parent)
        return sha256

    def tree(self, sha256: str, limits: Limits) -> Path:
        most_bytes = limits.build_disk_mb * MB
        return self._once(
            sha256, "trees", lambda file, to: unpack(file, "the build", to, most_bytes)
        )

    def image(self, sha256: str, limits: Limits) -> Path:
        most_bytes = limits.build_disk_mb * MB
        return self._once(sha256, "images", lambda file, to: unpack_image(file, to, most_bytes))

    def _once(self, sha256: str, kind: str, fill: Callable[[Path, Path], None]) -> Path:
        if not (folder := self.folder / "unpacked" / kind / sha256).exists():
            if not self.file(sha256).exists():
                raise DataError(self.file(sha256), "the file is missing")
            try:
                with new_folder(folder) as partial:
                    partial.chmod(0o755)
                    fill(self.file(sha256), partial)
                    # Else a power cut could leave cut files under a name that is trusted for good.
                    sync_disk(partial)
            except (UsageError, OSError):
                if not folder.exists():  # If it does, another process was quicker.
                    raise
        return folder
