"""What `reeds import` needs to know of a format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Option:
    """The importer gets it under `keyword`, as None if it is not given. A float is above zero."""

    flag: str
    keyword: str
    type: type[float] | type[Path] | type[str]
    placeholder: str
    help: str


def rate_option(help_text: str) -> Option:
    return Option("--rate-hz", "rate_hz", float, "HZ", help_text)


@dataclass(frozen=True)
class Format:
    """`importer` is called as `importer(source, run, progress=..., **options)`."""

    importer: Callable[..., None]
    summary: str
    source: str
    options: tuple[Option, ...]
