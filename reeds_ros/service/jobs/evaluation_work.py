"""What a job's process does for a trial, a pass, a rescoring and a pooling."""

import shutil
import traceback
from pathlib import Path
from typing import Any

from reeds_ros.evaluation.cluster_node import NoNodeError
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.evaluation.rescoring import Changes, rescore
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring.results import TALLIES, write_results
from reeds_ros.scoring.system import hardware_of
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import PLACED
from reeds_ros.service.pooling import pooled
from reeds_ros.service.scores import scores_of
from reeds_ros.service.settings import Home
from reeds_ros.submission.building import BUILT

NO_NODE_PAUSE_S = 300


def run_pass(home: Home, folder: Path, order: Document) -> Document:
    limits, out = home.settings.limits, folder / "out"
    algorithms = [
        BUILT.validate_python(built).algorithm(name, home.store, limits)
        for name, built in order["algorithms"].items()
    ]
    start_s, end_s = order.get("span_s", (0.0, None))
    plan = Plan(order["run"], algorithms, order["presets"], {}, start_s, end_s, limits.step_s, True)
    (out / "logs").mkdir(parents=True)
    with plan.open_run() as run:
        try:
            system = run_passes([plan], out, order["ray"], lambda _: (folder / PLACED).touch())
        except NoNodeError as error:
            return {"error": str(error), "pause_s": NO_NODE_PAUSE_S}
        return _scores(write_results(out, [run], system, keeps_tallies=True))


def run_trial(home: Home, folder: Path, order: Document) -> Document:
    answer = run_pass(home, folder, order)
    shutil.rmtree(folder / "out" / "outputs", ignore_errors=True)
    return answer


def rescore_outputs(home: Home, folder: Path, order: Document) -> Document:
    changes, out = Changes([Path(order["run"])], order["names"]), folder / "out"
    result = rescore(home.job_folder(order["folder"]) / "out", out, changes, keeps_tallies=True)
    for copies in ("outputs", "logs"):
        shutil.rmtree(out / copies, ignore_errors=True)
    return _scores(result)


def pool_results(home: Home, _: Path, order: Document) -> Document:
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
