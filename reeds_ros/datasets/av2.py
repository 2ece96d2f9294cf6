"""Argoverse 2: a log of the sensor data set, or a scenario of the forecasting data set."""

from pathlib import Path

from reeds_ros.datasets.image_files import Progress
from reeds_ros.datasets.importer import Format, Option
from reeds_ros.errors import DataError, UsageError


def import_av2(
    source: Path, run: Path, *, camera: str | None = None, progress: Progress = lambda _: None
) -> None:
    # These bring SciPy, which is slow to import.
    from reeds_ros.datasets.av2_log import import_log
    from reeds_ros.datasets.av2_scenario import import_scenario

    if not source.exists():
        raise DataError(source, "there is no such file or folder")
    scenarios = sorted(source.glob("scenario*.parquet")) if source.is_dir() else [source]
    if not scenarios:
        import_log(source, run, camera, progress)
    elif camera:
        raise UsageError("--camera is for a sensor log; a forecasting scenario has no pictures")
    elif len(scenarios) > 1:
        raise DataError(source, f"it holds {len(scenarios)} scenarios; name one of the files")
    else:
        import_scenario(scenarios[0], run)


FORMAT = Format(
    import_av2,
    "an Argoverse 2 sensor log or forecasting scenario",
    "a log's folder, or a scenario's folder or Parquet file",
    (Option("--camera", "camera", str, "NAME", "a camera to take too, such as ring_front_center"),),
)
