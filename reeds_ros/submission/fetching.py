"""Fetches a commit, and wheels. Each step has the network, and none of the submission's code."""

import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from reeds_ros.errors import UsageError
from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.errands import run_errand
from reeds_ros.sandbox.limits import Limits

Resolver = Callable[[str], Sequence[str]]

_URL = re.compile(
    r"([a-z]+)://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?(/[\w.~%+@/-]*)?", re.A
)
_NAT64, _GLOBAL_V6 = map(ipaddress.IPv6Network, ("64:ff9b::/96", "2000::/3"))
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs")
_CERTIFICATES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "PIP_CERT", "REQUESTS_CA_BUNDLE")
_PIP_SETTINGS = "/etc/pip.conf"
_PIP_VARIABLES = re.compile(r"PIP_(EXTRA_)?INDEX_URL|PIP_TRUSTED_HOST|(?i:(https?|no)_proxy)")
_FETCH = """url=$1 commit=$2; shift 2
git config --global safe.directory '*' && git init --quiet --bare repository && cd repository &&
git "$@" fetch --quiet --depth 1 -- "$url" "$commit" && git archive --format=tar "$commit"
"""
_DOWNLOAD = """python=$1; shift
"$python" -P -m pip download --no-input --no-cache-dir --disable-pip-version-check \
  --progress-bar off --only-binary :all: --dest wheels -- "$@" >&2 && tar -cf - -C wheels .
"""


class Remote(NamedTuple):
    """`folder` is that of a repository on this machine, and `settings` are git's."""

    url: str
    folder: Path | None = None
    settings: Sequence[str] = ()


def resolve(host: str) -> list[str]:
    return [str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def check_commit(commit: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", commit := commit.strip().lower()):
        raise UsageError("the commit must be given by all 40 digits, as git rev-parse HEAD prints")
    return commit


def remote_of(url: str, allowed: Sequence[str], resolver: Resolver = resolve) -> Remote:
    """`allowed` are folders and beginnings of URLs. Raises UsageError for what is not fetched."""
    if url.startswith(("/", "file:///")) and url.isprintable():
        folder = Path(url.removeprefix("file://")).resolve()
        roots = [Path(each.removeprefix("file://")) for each in allowed]
        if any(root.is_absolute() and folder.is_relative_to(root.resolve()) for root in roots):
            if not folder.is_dir():
                raise UsageError(f"there is no repository at {url}")
            return Remote("file:///repository", folder)
    if match := _URL.fullmatch(url):
        scheme, is_direct = match[1], ".." not in unquote(url).split("/")
        if is_direct and any(f"{url}/".startswith(f"{each.rstrip('/')}/") for each in allowed):
            return Remote(url, settings=[f"protocol.{scheme}.allow=always"])
        if scheme == "https":
            return _public(url, resolver)
    raise UsageError("only https URLs are fetched, with no user name, password or query")


def fetch_commit(remote: Remote, commit: str, limits: Limits, log: Path, output: Path) -> None:
    """Writes its files to `output` as a tar file."""
    settings = ["protocol.allow=never", "http.followRedirects=false", *remote.settings]
    settings += ["protocol.file.allow=always"] * bool(remote.folder)
    options = [word for each in settings for word in ("-c", each)]
    words = ["sh", "-c", _FETCH, "fetch", remote.url, check_commit(commit), *options]
    mounts, variables = _for_the_network()
    box = Box(
        words,
        limits,
        {"/repository": remote.folder} if remote.folder else mounts,
        {**variables, "GIT_TERMINAL_PROMPT": "0"},
        has_network=remote.folder is None,
    )
    run_errand(box, "git", log, output)


def fetch_wheels(requirements: Sequence[str], limits: Limits, log: Path, output: Path) -> None:
    """From the operator's index, as a tar file. Only wheels, since no code has to build them."""
    mounts, variables = _for_the_network(_PIP_SETTINGS)
    variables |= {name: text for name, text in os.environ.items() if _PIP_VARIABLES.fullmatch(name)}
    words = ["sh", "-c", _DOWNLOAD, "download", sys.executable, *requirements]
    run_errand(Box(words, limits, mounts, variables, has_network=True), "pip", log, output)


def _public(url: str, resolver: Resolver) -> Remote:
    try:
        host, port = urlsplit(url).hostname or "", urlsplit(url).port or 443
        addresses = [ipaddress.ip_address(each) for each in resolver(host)]
    except (OSError, ValueError):
        raise UsageError(f"the host of {url} cannot be found") from None
    if not (addresses and all(map(_is_public, addresses))):
        raise UsageError(f"{host} is not a public address, so nothing is fetched from it")
    # git must not ask again: the next answer could be another.
    listed = ",".join(dict.fromkeys(f"[{a}]" if a.version == 6 else str(a) for a in addresses))
    pinned = [] if ":" in host else [f"http.curloptResolve={host}:{port}:{listed}"]
    return Remote(url, settings=["protocol.https.allow=always", *pinned])


def _is_public(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not address.is_multicast
    if address in _NAT64:
        return _is_public(ipaddress.IPv4Address(address.packed[-4:]))
    return address in _GLOBAL_V6 and address.is_global and not address.sixtofour


def _for_the_network(*more: str) -> tuple[dict[str, Path], dict[str, str]]:
    variables = {name: os.environ[name] for name in _CERTIFICATES if name in os.environ}
    mounts = {each: Path(each) for each in (*_NETWORK_FILES, *more) if Path(each).exists()}
    own = {name: Path(file) for name, file in variables.items() if Path(file).is_file()}
    mounts |= {f"/certificates/{name}": file for name, file in own.items()}
    return mounts, {name: f"/certificates/{name}" for name in own}
