"""The files through which the server and a job's process talk."""

ORDER, ANSWER = "order.json", "answer.json"
LOG, BUILD_LOG = "job.log", "build.log"
SET_FILE = "demonstration.tar"
PLACED = "placed"  # Its pass has a machine.
