"""A job's process: `python -m reeds_ros.service.jobs.work PARENT_PID FOLDER`.

It reads its order from the folder and leaves its answer there. It never sees the database.
"""

import json
import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.cluster_node import NoNodeError
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.evaluation.rescoring import Changes, rescore
from reeds_ros.lending.confinement import end_with_parent
from reeds_ros.log.files import replace_file, sync_tree
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring import write_results
from reeds_ros.scoring.results import TALLIES
from reeds_ros.scoring.system import hardware_of
from reeds_ros.service.jobs import chore_work
from reeds_ros.service.jobs.folders import ANSWER, BUILD_LOG, ORDER, PLACED
from reeds_ros.service.scores import scores_of
from reeds_ros.service.settings import Home, Settings
from reeds_ros.service.standings import pooled
from reeds_ros.service.submissions import BUILT
from reeds_ros.service.tables import Document
from reeds_ros.submission.building import Builder, Source

NO_NODE_PAUSE_S = 300


def _build(home: Home, folder: Path, order: Document) -> Document:
    settings = home.settings
    own = folder / BUILD_LOG, order["files"], settings.allowed_sources
    built = Builder(home.store, settings.limits, *own).build(Source(**order["source"]))
    return {"built": BUILT.dump_python(built, mode="json")}


def _pass(home: Home, folder: Path, order: Document) -> Document:
    limits, out = home.settings.limits, folder / "out"
    algorithms = [
        BUILT.validate_python(built).algorithm(name, home.store, limits)
        for name, built in order["algorithms"].items()
    ]
    start_s, end_s = order.get("span_s", (0.0, None))
    plan = Plan(order["run"], algorithms, order["presets"], {}, start_s, end_s, limits.step_s, True)
    (out / "logs").mkdir(parents=True)
    with plan.open_run() as run:
        system = run_passes([plan], out, order["ray"], lambda _: (folder / PLACED).touch())
        return _scores(write_results(out, [run], system, keeps_tallies=True))


def _trial(home: Home, folder: Path, order: Document) -> Document:
    answer = _pass(home, folder, order)
    shutil.rmtree(folder / "out" / "outputs", ignore_errors=True)
    return answer


def _rescore(home: Home, folder: Path, order: Document) -> Document:
    changes, out = Changes([Path(order["run"])], order["names"]), folder / "out"
    result = rescore(home.job_folder(order["folder"]) / "out", out, changes, keeps_tallies=True)
    for copies in ("outputs", "logs"):
        shutil.rmtree(out / copies, ignore_errors=True)
    return _scores(result)


def _pool(home: Home, _: Path, order: Document) -> Document:
    standings: dict[str, list[Document] | None] = {}
    for name, parts in order["parts"].items():
        tallies = [
            (home.job_folder(own) / "out" / TALLIES / name, machine) for own, machine in parts
        ]
        try:
            standings[name] = list(pooled(tallies))
        except Exception:  # noqa: BLE001 - it must not cost the others theirs
            traceback.print_exc()
            standings[name] = None
    return {"standings": standings}


def _scores(result: dict[str, Any]) -> Document:
    results: dict[str, list[Document]] = {}
    for row in result["results"]:
        results.setdefault(row["algorithm"], []).append(scores_of(row) | {"reason": row["reason"]})
    versions = {key: result["runs"][0][key] for key in ("revision", "calibration", "truth")}
    return {"results": results, "versions": versions, "hardware": hardware_of(result["system"])}


_WORK: dict[str, Callable[[Home, Path, Document], Document]] = {
    "build": _build,
    "trial": _trial,
    "pass": _pass,
    "rescore": _rescore,
    "pool": _pool,
    "annotate": chore_work.annotate_run,
    "publish": chore_work.publish_labels,
    "demonstration": chore_work.make_set,
}


def work_in(folder: Path) -> None:
    order = json.loads((folder / ORDER).read_bytes())
    home = Home(folder.parents[1], Settings.model_validate(order["settings"]))
    try:
        answer = _WORK[order["kind"]](home, folder, order)
        sync_tree(folder)
    except NoNodeError as error:
        answer = {"error": str(error), "pause_s": NO_NODE_PAUSE_S}
    except (ReedsError, OSError) as error:
        answer = {"error": str(error)}
    replace_file(folder / ANSWER, json.dumps(answer))


if __name__ == "__main__":
    end_with_parent(int(sys.argv[1]))
    work_in(Path(sys.argv[2]))
