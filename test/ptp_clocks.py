"""Real ptp4l daemons in network namespaces. None of them can steer the machine's clock."""

import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from conftest import missing
from namespaces import Namespace

# Namespaces share the machine's clock. On the command line, these override any file.
HARMLESS = ["--free_running=1", "--time_stamping=software", "--boundary_clock_jbod=0"]
NO_CLOCK_RIGHTS = ["setpriv", "--bounding-set", "-sys_time", "--inh-caps", "-sys_time"]
QUICK = ["--logAnnounceInterval=-2", "--announceReceiptTimeout=8", "--logSyncInterval=-3"]


class Ptp4l:
    """One daemon, running inside `with`. `socket` is for the rig file; `stop` and `start` at will.

    With `config`, that file gives the role and the interfaces, and `interface` may be None.
    """

    def __init__(self, namespace, interface, *, master=False, domain=0, config=None, group=None):
        if not (shutil.which("ptp4l") and shutil.which("setpriv")):
            missing("the program ptp4l or setpriv")
        self._namespace = namespace
        # Not under tmp_path: a socket's path has at most 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="ptp-")
        self.socket, self.log = Path(self._folder.name, "ptp4l"), Path(self._folder.name, "log")
        role = ["--priority1=10"] if master else ["--slaveOnly=1"]
        self._command = [
            *NO_CLOCK_RIGHTS,
            *(["--regid", str(group), "--clear-groups"] if group else []),
            *("ptp4l", "-m", "-q", *HARMLESS, *QUICK, "--logMinDelayReqInterval=-3"),
            *(f"--uds_address={self.socket}", f"--domainNumber={domain}"),
            *(["-f", str(config)] if config else role),
            *(["-i", interface] if interface else []),
        ]
        self.process = None

    def start(self):
        """Returns once the daemon has its socket."""
        self.socket.unlink(missing_ok=True)
        with self._namespace.entered(), self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline_s = time.monotonic() + 30
        while not self.socket.exists():
            if self.process.poll() is not None or time.monotonic() > deadline_s:
                self.stop()
                raise RuntimeError(f"ptp4l did not start:\n{self.log.read_text()}")
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.wait(30)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()


@contextmanager
def master_and_follower(**options):
    """Yields both, joined by a cable. The follower's rig entry needs `free_running: true`."""
    with Namespace() as shore, Namespace() as boat:
        shore.join("ptp0", boat, "ptp1")
        shore.ip("address add 10.77.0.1/24 dev ptp0")
        boat.ip("address add 10.77.0.2/24 dev ptp1")
        with (
            Ptp4l(shore, "ptp0", master=True, **options) as master,
            Ptp4l(boat, "ptp1", **options) as follower,
        ):
            yield master, follower
