"""What one sandbox may use."""

from pydantic import BaseModel, ConfigDict, Field

MB = 10**6


class Limits(BaseModel):
    """Those of `build_...` hold while a submission is fetched and built.

    `processes` counts threads too. An instance's steps may take `slowdown` seconds for each second
    of the run, beyond two of `step_s`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    memory_mb: int = Field(default=4000, ge=100)
    disk_mb: int = Field(default=500, ge=1)
    processes: int = Field(default=256, ge=16)
    log_mb: float = Field(default=1, gt=0)
    output_mb_per_s: float = Field(default=50, gt=0)
    step_s: float = Field(default=60, gt=0)
    slowdown: float = Field(default=1000, gt=0)
    build_s: float = Field(default=1800, gt=0)
    build_memory_mb: int = Field(default=8000, ge=100)
    build_disk_mb: int = Field(default=8000, ge=1)

    def of_build(self) -> "Limits":
        return self.model_copy(
            update={"memory_mb": self.build_memory_mb, "disk_mb": self.build_disk_mb}
        )
