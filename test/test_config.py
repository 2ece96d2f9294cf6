import os
import subprocess
import sys
from pathlib import Path

from conftest import missing

PROFILE = Path(__file__).parents[1] / "config/loopback.xml"
NETWORK = (
    "ip link set lo up && ip link add name lan up type veth && ip address add 10.9.9.1/24 dev lan"
)
TWO_NODES = """
import time, psutil, rclpy
from reeds_ros.lending.middleware import stop_discovery
from reeds_ros.msg import Score
contexts = [rclpy.Context(), rclpy.Context()]
for context in contexts:
    rclpy.init(context=context)
talker, listener = (rclpy.create_node("node", context=context) for context in contexts)
publisher = talker.create_publisher(Score, "scores", 1)
listener.create_subscription(Score, "scores", print, 1)
while not publisher.get_subscription_count():
    time.sleep(0.05)
print(*{each.laddr.ip for each in psutil.Process().net_connections()})
for node in (talker, listener):  # one's leaving must not hang the other
    stop_discovery()
    node.destroy_node()
"""


def test_with_the_loopback_profile_nodes_meet_and_bind_to_nothing_else(program):
    program("ip")
    apart = [
        program("unshare"),
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        f'{NETWORK} && exec "$@"',
        "-",
    ]
    if subprocess.run([*apart, "true"], check=False, timeout=60).returncode:
        missing("the right to make a network namespace")
    profile = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(PROFILE),
    }
    command = [*apart, sys.executable, "-c", TWO_NODES]
    assert subprocess.check_output(command, env=os.environ | profile, timeout=60) == b"127.0.0.1\n"
