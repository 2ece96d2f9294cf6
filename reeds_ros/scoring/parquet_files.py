"""The tables of an evaluation for a data frame library: one of frames, and one of instances."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from reeds_ros.scoring import cost
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row, Scored

_ROWS_AT_ONCE = 1 << 16
_NAMES = ("algorithm", "task", "run", "preset")
_COUNTS = ("rank", "frames_offered", "frames_missed", "frames_answered", "frames_scored")


def write_samples(path: Path, instances: Sequence[Scored]) -> None:
    """A row for each frame offered to each instance, written a few instances at a time."""
    tasks = sorted({scored.row["task"] for scored in instances} - {None})
    samples = (key for task in tasks for key in SCORERS[task].SAMPLES)
    numbers = dict.fromkeys([*cost.FRAME_TIMES, *samples])
    schema = pa.schema(
        [(key, pa.string()) for key in _NAMES]
        + [("stamp_ns", pa.int64()), ("given", pa.bool_()), ("answered", pa.bool_())]
        + [(key, pa.float64()) for key in numbers]
    )
    with path.open("xb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        waiting, rows = [], 0
        for scored in instances:
            waiting.append(_samples(scored, schema))
            rows += len(waiting[-1])
            if rows >= _ROWS_AT_ONCE or scored is instances[-1]:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0


def _samples(scored: Scored, schema: pa.Schema) -> pa.Table:
    arrays, count = scored.arrays("samples"), scored.row["frames_offered"]
    columns = [
        pa.array(arrays[column.name], column.type, from_pandas=True)  # NaN becomes null
        if column.name in arrays
        else pa.repeat(pa.scalar(scored.row.get(column.name), column.type), count)
        for column in schema
    ]
    return pa.table(columns, schema=schema)


def write_cells(path: Path, rows: Sequence[Row]) -> None:
    """A row for each instance and run."""
    kinds = {key: pa.string() for key in (*_NAMES, "pacing", "transport", "status", "reason")}
    kinds |= {key: pa.int64() for key in _COUNTS} | {"partial": pa.bool_()}
    kinds |= {key: pa.float64() for key in cost.NUMBERS}
    kinds |= {f"metric:{key}": pa.float64() for row in rows for key in row["metrics"]}
    flat = [
        row | row["cost"] | {f"metric:{key}": value for key, value in row["metrics"].items()}
        for row in rows
    ]
    with path.open("xb") as file:
        pq.write_table(pa.Table.from_pylist(flat, pa.schema(kinds)), file, compression="zstd")
