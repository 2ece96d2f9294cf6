"""The tables of an evaluation for a data frame library: one of frames, and one of cells."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from reeds_ros.scoring import cost
from reeds_ros.scoring.axes.assessment import pieces_of
from reeds_ros.scoring.axes.pieces import LABELS, Piece
from reeds_ros.scoring.protocol import Tally
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row, Scored
from reeds_ros.tasks import TASKS

_ROWS_AT_ONCE = 1 << 16
_NAMES = ("algorithm", "task", "run", "preset")
_WORDS = ("league", "pacing", "transport", "status", "reason")
_COUNTS = ("rank", "frames_offered", "frames_missed", "frames_answered", "frames_scored")
_INTERVAL = ("interval_low", "interval_high")
_SYSTEM = ("cpu", "gpu", "reeds_ros")


def write_samples(path: Path, instances: Sequence[Scored]) -> None:
    """A row for each frame offered to each instance, written a part at a time."""
    tasks = sorted({scored.row["task"] for scored in instances} - {None})
    samples = (key for task in tasks for key in SCORERS[task].SAMPLES)
    kinds = dict.fromkeys(_NAMES, pa.string()) | {"stamp_ns": pa.int64()}
    kinds |= dict.fromkeys(("prompt_id", *LABELS), pa.string())
    kinds |= dict.fromkeys(("given", "answered"), pa.bool_())
    kinds |= {key: pa.float64() for key in (*cost.FRAME_TIMES, *samples) if key not in kinds}
    schema = pa.schema(kinds)
    with path.open("xb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        waiting, rows = [], 0
        for table in (each for scored in instances for each in _samples(scored, schema)):
            waiting.append(table)
            if (rows := rows + len(table)) >= _ROWS_AT_ONCE:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _samples(scored: Scored, schema: pa.Schema) -> Iterator[pa.Table]:
    """In slices, since a row takes far more room with its names and labels spelt out."""
    arrays, count = scored.arrays("samples"), scored.row["frames_offered"]
    for start in range(0, count, _ROWS_AT_ONCE):
        end = min(start + _ROWS_AT_ONCE, count)
        yield _table(
            scored, {key: each[start:end] for key, each in arrays.items()}, end - start, schema
        )


def _table(scored: Scored, arrays: Tally, count: int, schema: pa.Schema) -> pa.Table:
    def column(name: str, kind: pa.DataType) -> pa.Array:
        if name in LABELS and "piece" in arrays:
            labels = pa.array([getattr(piece, name) for piece in scored.cut.pieces], kind)
            return labels.take(arrays["piece"])
        if name in arrays:
            return pa.array(arrays[name], kind, from_pandas=True)  # NaN becomes null
        return pa.repeat(pa.scalar(scored.row[name] if name in _NAMES else None, kind), count)

    return pa.table([column(each.name, each.type) for each in schema], schema=schema)


def write_cells(path: Path, instances: Sequence[Scored], system: Row) -> None:
    """A row for each instance, run, scene and phase."""
    kinds = dict.fromkeys((*_NAMES, *LABELS, *_WORDS), pa.string())
    kinds |= dict.fromkeys(_COUNTS, pa.int64()) | {"partial": pa.bool_()}
    kinds |= dict.fromkeys(cost.NUMBERS, pa.float64()) | {"real_time": pa.bool_()}
    kinds |= dict.fromkeys((*cost.WORDS, *_SYSTEM), pa.string())
    kinds |= dict.fromkeys(_INTERVAL, pa.float64())
    kinds |= {f"metric:{key}": pa.float64() for each in instances for key in each.row["metrics"]}
    cells = [system | cell for scored in instances for cell in _cells(scored)]
    with path.open("xb") as file:
        pq.write_table(pa.Table.from_pylist(cells, pa.schema(kinds)), file, compression="zstd")


def _cells(scored: Scored) -> Iterator[Row]:
    row, pieces = scored.row, scored.cut.pieces
    whole = row | row["cost"]
    places = dict.fromkeys((piece.scene, piece.phase) for piece in pieces)
    if len(places) < 2:
        metrics = {f"metric:{key}": value for key, value in row["metrics"].items()}
        interval = dict(zip(_INTERVAL, row["accuracy"]["interval"] or (None, None), strict=True))
        yield whole | _shared_labels(pieces) | metrics | interval
        return
    pooled, samples = pieces_of(row, [scored]), scored.arrays("samples")
    for scene, phase in places:
        chosen = pooled.labelled(scene=scene, phase=phase)
        own = {key: values[chosen[samples["piece"]]] for key, values in samples.items()}
        yield {
            **whole,
            **_shared_labels([pieces[number] for number in np.flatnonzero(chosen)]),
            **cost.share_of(row["cost"], own),
            "rank": None,
            "frames_offered": len(own["piece"]),
            "frames_missed": int((~own["given"]).sum()) if "given" in own else None,
            "frames_answered": int(own["answered"].sum()),
            "frames_scored": int(pooled.frames[chosen].sum()),
            f"metric:{TASKS[row['task']].main_metric}": pooled.figure(chosen),
        }


def _shared_labels(pieces: Sequence[Piece]) -> Row:
    found = {label: {getattr(piece, label) for piece in pieces} for label in LABELS}
    return {label: names.pop() for label, names in found.items() if len(names) == 1}
