"""What the service tells of a run."""

from small_runs import stamp_ns

from reeds_ros.log import open_run
from reeds_ros.log.messages import message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.service.run_facts import describe

TEXT = "std_msgs/msg/String"


def test_a_run_may_have_gaps_and_streams_with_no_header(tmp_path):
    with create_run(tmp_path / "run") as writer:
        bag = writer.bag("notes")
        for index in range(12):
            if index in (4, 8):
                bag.write_gap("/notes", TEXT, (stamp_ns(index), stamp_ns(index)), 1, "queue full")
            else:
                bag.write("/notes", TEXT, stamp_ns(index), serialize(message_class(TEXT)("a")))
    with open_run(tmp_path / "run") as run:
        (sensor,) = describe(run, [], is_demonstration=False)["facts"]["sensors"]
    assert [sensor[key] for key in ("topic", "messages", "lost", "rate_hz")] == [
        "/notes",
        10,
        2,
        20,
    ]
