"""A service's folder, and the settings that its operator may write there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from reeds_ros.annotation.classes import Classes, read_classes
from reeds_ros.errors import UsageError
from reeds_ros.log.documents import read_text
from reeds_ros.log.written_files import checked, parse_written
from reeds_ros.presets import Preset
from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.sandbox.view import refuse_visible
from reeds_ros.submission.store import Store

SETTINGS_FILE, CLASSES_FILE = "settings.yaml", "classes.yaml"

_ALGORITHMS_SHARE = 0.6  # The rest is for the pools, the scorer and the server.


def _preset(name: str) -> str:
    try:
        return str(Preset.parse(name))
    except UsageError as error:
        raise ValueError(str(error)) from None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    public_url: str | None = Field(default=None, pattern=r"^https?://[A-Za-z0-9.-]+(:\d+)?/?$")
    registration: Literal["open", "closed"] = "open"
    approve_first: bool = False
    allowed_sources: list[Annotated[str, Field(pattern=r"^(/|[a-z]+://.)")]] = []
    presets: list[Annotated[str, AfterValidator(_preset)]] = []
    upload_mb: float = Field(default=2000, gt=0)
    storage_mb: float = Field(default=20_000, gt=0)
    submissions_per_day: int = Field(default=20, ge=1)
    pass_memory_mb: float | None = Field(default=None, gt=0)
    limits: Limits = Limits()

    def memory_for_a_pass_mb(self) -> float:
        machine_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / MB
        return self.pass_memory_mb or _ALGORITHMS_SHARE * machine_mb


@dataclass(frozen=True)
class Home:
    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Makes the folder if there is none. What is put there is closed to other users."""
        folder, settings = folder.absolute(), Settings()
        refuse_visible([folder])
        if (path := folder / SETTINGS_FILE).exists():
            text = read_text(path)
            if any(line.partition("#")[0].strip() for line in text.splitlines()):
                settings = parse_written(
                    text,
                    path,
                    "of docs/operating.md",
                    lambda keys: checked(Settings, keys, (), path),
                )
        (folder / "jobs").mkdir(0o700, parents=True, exist_ok=True)
        return cls(folder, settings)

    def allowing(self, sources: Sequence[str]) -> Self:
        allowed = [*self.settings.allowed_sources, *sources]
        return replace(self, settings=self.settings.model_copy(update={"allowed_sources": allowed}))

    @cached_property
    def classes(self) -> Classes:
        return read_classes(path if (path := self.folder / CLASSES_FILE).exists() else None)

    @property
    def store(self) -> Store:
        return Store(self.folder)

    def job_folder(self, name: str) -> Path:
        return self.folder / "jobs" / name
