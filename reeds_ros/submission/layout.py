"""Where a submission's parts are inside its sandbox."""

import json
from collections.abc import Mapping
from pathlib import Path

from reeds_ros.sandbox.limits import Limits
from reeds_ros.sandbox.view import own_variables
from reeds_ros.submission.images import MOUNT_POINTS, ROOT, VARIABLES_FILE
from reeds_ros.submission.store import Store

HOME = "/submission"
PACKAGES = f"{HOME}/.reeds/packages"

_ROOTFS = "/rootfs"
_IMAGE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Layout:
    """`enter` are the words that come before the submission's own command."""

    def __init__(
        self, store: Store, weights: Mapping[str, str], rootfs: str | None, limits: Limits
    ) -> None:
        self.mounts: dict[str, Path] = {f"/weights/{n}": store.file(h) for n, h in weights.items()}
        self.has_image = rootfs is not None
        if rootfs is None:
            path = ":".join(filter(None, (PACKAGES, own_variables().get("PYTHONPATH"))))
            self.enter = ["env", f"PYTHONPATH={path}"]
            return
        image = store.image(rootfs, limits)
        self.mounts[_ROOTFS] = image / ROOT
        # A second sandbox inside the first. It shares the first's network with the bridge.
        self.enter = ["bwrap", "--unshare-user", "--disable-userns", "--ro-bind", _ROOTFS, "/"]
        self.enter += [w for name in MOUNT_POINTS for w in ("--dev-bind-try", *[f"/{name}"] * 2)]
        self.enter += [w for name in own_variables() for w in ("--unsetenv", name)]
        variables = {"PATH": _IMAGE_PATH, "LANG": "C.UTF-8"}
        variables |= json.loads((image / VARIABLES_FILE).read_bytes()) | {"HOME": "/tmp"}
        self.enter += [word for each in variables.items() for word in ("--setenv", *each)]
        self.enter.append("--")
