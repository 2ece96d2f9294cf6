"""A job's process: `python -m reeds_ros.service.jobs.work PARENT_PID FOLDER`.

It reads its order from the folder and leaves its answer there. It never sees the database.
"""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name

from reeds_ros.errors import ReedsError
from reeds_ros.lending.confinement import end_with_parent
from reeds_ros.log.files import replace_file, sync_tree
from reeds_ros.service.jobs.folders import ANSWER, ORDER
from reeds_ros.service.settings import Home, Settings

# By name, since importing all of them takes longer than most jobs do.
_WORK = {
    "build": "build_work:build_submission",
    "trial": "evaluation_work:run_trial",
    "pass": "evaluation_work:run_pass",
    "rescore": "evaluation_work:rescore_outputs",
    "pool": "evaluation_work:pool_results",
    "annotate": "chore_work:annotate_run",
    "publish": "chore_work:publish_labels",
    "demonstration": "chore_work:make_set",
}


def work_in(folder: Path) -> None:
    order = json.loads((folder / ORDER).read_bytes())
    home = Home(folder.parents[1], Settings.model_validate(order["settings"]))
    work = resolve_name(f"{__package__}.{_WORK[order['kind']]}")
    try:
        answer = work(home, folder, order)
        sync_tree(folder)
    except (ReedsError, OSError) as error:
        answer = {"error": str(error)}
    replace_file(folder / ANSWER, json.dumps(answer))


if __name__ == "__main__":
    end_with_parent(int(sys.argv[1]))
    work_in(Path(sys.argv[2]))
