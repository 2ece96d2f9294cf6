"""Places passes on the nodes of a Ray cluster, each where its run lies, and one to a node."""

import logging
import shutil
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.evaluation.cluster_node import CHUNK_BYTES, NodePass, NoNodeError, holding, pickle_of
from reeds_ros.lending.channel import PATIENCE_S
from reeds_ros.replay.plan import Plan
from reeds_ros.replay.records import unpack_error
from reeds_ros.scoring.work_files import work_folder
from reeds_ros.submission.store import Store

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise UsageError("--ray needs Ray: install reeds_ros with its extra [ray]") from None

MOST_TRIES = 4
RETURN_S = 600.0  # for a node that had the run, and died

_POLL_S, _CONNECT_S, _CALL_S = 0.5, 10.0, 300.0

Node = Mapping[str, Any]


@contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    """A program that has connected by itself keeps its connection."""
    cluster, is_ours = Cluster(), not ray.is_initialized()
    with redirect_stdout(sys.stderr):  # Ray prints its warnings, which would spoil --json.
        try:
            if is_ours:
                _connect(address)
            yield cluster
        finally:
            cluster.give_up()
            if is_ours:
                ray.shutdown()


def check_address(address: str) -> None:
    """Ray itself would try for many minutes."""
    host, _, port = address.rpartition("/")[2].rpartition(":")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (ValueError, OverflowError):
        raise UsageError(f"--ray takes HOST:PORT or auto, not {address!r}") from None
    except OSError as error:
        raise NoNodeError(f"no Ray cluster answers at {address}: {error}") from None


def _connect(address: str) -> None:
    check_address(address)
    try:
        ray.init(address, namespace="reeds_ros", logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise NoNodeError(f"the Ray cluster at {address} cannot be joined: {error}") from None


class Cluster:
    """Several threads may each run a pass."""

    def __init__(self) -> None:
        self._is_over = threading.Event()

    def give_up(self) -> None:
        self._is_over.set()

    def run(
        self, plan: Plan, number: int, out: Path, progress: Callable[[float], None]
    ) -> dict[str, object]:
        """Leaves what a LocalPass would, and gives the node's hardware.

        `progress` is first called when the pass has a node.
        """
        for tries in range(MOST_TRIES):
            node, actor = self._placed(plan, RETURN_S if tries else 0)
            try:
                return self._run_on(actor, plan, number, out, progress)
            except RayTaskError as error:
                raise ReedsError(f"the node {_name(node)} failed: {error.cause}") from None
            except RayError:
                said = "the node %s was lost, so the pass over %s starts again"
                logging.getLogger("reeds").warning(said, _name(node), plan.run)
            finally:
                ray.kill(actor)
        raise ReedsError(f"{MOST_TRIES} nodes in a row were lost in the pass over {plan.run}")

    def _placed(self, plan: Plan, patience_s: float) -> tuple[Node, Any]:
        """An actor's name is its node's, so Ray lets only one exist, whoever asks."""
        began_s, asked = time.monotonic(), dict[str, Any]()
        while time.monotonic() < began_s + PATIENCE_S:
            nodes, lacks = self._holders(plan, asked)
            for node in nodes:
                options = {
                    "name": f"pass on {node['NodeID']}",
                    "namespace": "reeds_ros",
                    **_on(node),
                }
                options |= {"num_cpus": node["Resources"]["CPU"], "max_concurrency": 2}
                options |= {"num_gpus": node["Resources"].get("GPU", 0)}
                with suppress(ValueError):
                    actor: Any = ray.remote(NodePass).options(**options)
                    return node, actor.remote(node["NodeID"], str(Path.cwd()))
            if nodes:
                patience_s = time.monotonic() - began_s + RETURN_S
            elif time.monotonic() >= began_s + patience_s:
                raise NoNodeError("; ".join(["no node of the cluster can take the pass", *lacks]))
            self._pause()
        raise NoNodeError(f"the nodes that have {plan.run} have been busy for a week")

    def _holders(self, plan: Plan, asked: dict[str, Any]) -> tuple[list[Node], list[str]]:
        """Those that have the run on a disk of their own, or else at all; and what others lack."""
        nodes = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]
        if not asked:
            asked[""] = holding(plan).contents
        for node in nodes:
            if node["NodeID"] not in asked:
                task = ray.remote(holding).options(num_cpus=0, max_retries=0, **_on(node))
                asked[node["NodeID"]] = task.remote(plan)
        needs_gpu = plan.nvdec or any(it.boxed and it.boxed.has_gpu for it in plan.algorithms)
        local, remote, lacks = list[Node](), list[Node](), []
        for node in nodes:
            try:
                held = self._get(asked[node["NodeID"]])
            except RayError as error:
                lacks.append(f"{_name(node)} fails: {str(error).strip().splitlines()[-1]}")
                continue
            if lacking := [key for key, own in asked[""].items() if held.contents.get(key) != own]:
                lacks.append(f"{_name(node)} lacks {lacking[0]}")
            elif needs_gpu and not node["Resources"].get("GPU"):
                lacks.append(f"{_name(node)} has no GPU")
            else:
                (local if held.is_local else remote).append(node)
        return local or remote, lacks

    def _run_on(
        self,
        actor: Any,  # noqa: ANN401
        plan: Plan,
        number: int,
        out: Path,
        progress: Callable[[float], None],
    ) -> dict[str, object]:
        self._get(actor.share_done.remote(), PATIENCE_S)  # Others' work may have the node's cores.
        progress(0.0)
        self._send_files(actor, plan)
        running = actor.run.remote(plan, number)
        while not ray.wait([running], timeout=_POLL_S)[0]:  # The pass has deadlines of its own.
            progress(self._get(actor.share_done.remote()))
        outcome = self._get(running)
        with TemporaryDirectory(prefix=".arriving-", dir=out) as staged:
            self._fetch(actor, Path(staged))
            self._get(actor.clear.remote())
            _merge(Path(staged), out, number)
        if isinstance(outcome, bytes):
            raise unpack_error(outcome)
        return dict(outcome)

    def _send_files(self, actor: Any, plan: Plan) -> None:  # noqa: ANN401
        def send(path: Path) -> None:
            with path.open("rb") as file:
                for _ in range(path.stat().st_size // CHUNK_BYTES + 1):
                    self._get(actor.append.remote(path.name, file.read(CHUNK_BYTES)))

        for algorithm in plan.algorithms:
            if boxed := algorithm.boxed:
                hashes = {boxed.artefact, boxed.rootfs, *boxed.weights.values()} - {None}
                for sha256 in self._get(actor.lacking.remote(hashes)):
                    send(Store(Path(boxed.store)).file(sha256))
                    self._get(actor.keep.remote(sha256))
            elif path := pickle_of(algorithm):
                send(path)

    def _fetch(self, actor: Any, folder: Path) -> None:  # noqa: ANN401
        for name, size_bytes in self._get(actor.written.remote()).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                for offset in range(0, size_bytes, CHUNK_BYTES):
                    file.write(self._get(actor.read.remote(name, offset)))

    def _get(self, reference: Any, timeout_s: float = _CALL_S) -> Any:  # noqa: ANN401
        deadline_s = time.monotonic() + timeout_s
        while not ray.wait([reference], timeout=_POLL_S)[0] and time.monotonic() < deadline_s:
            self._pause(0)
        self._pause(0)
        return ray.get(reference, timeout=_POLL_S)

    def _pause(self, seconds: float = _POLL_S) -> None:
        if self._is_over.wait(seconds):
            raise ReedsError("the evaluation has ended")


def _on(node: Node) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}


def _name(node: Node) -> str:
    return f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})"


def _merge(staged: Path, out: Path, number: int) -> None:
    for log in staged.glob("logs/*"):
        with log.open("rb") as source, (out / "logs" / log.name).open("ab") as target:
            shutil.copyfileobj(source, target)
    for parent in (Path("outputs"), work_folder(Path())):
        if (own := staged / parent / str(number)).exists():
            (out / parent).mkdir(exist_ok=True)
            own.rename(out / parent / str(number))
