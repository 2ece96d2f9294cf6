from reeds_ros.cli import main
from reeds_ros.log import open_run


def test_ros1_names_become_ones_that_ros2_allows(data, tmp_path, capsys):
    bag = data / "bags/ros1_slam_gt_orb_sptam.bag"
    streams = ["--stream", "ORB-SLAM", "--stream", "S-PTAM"]
    assert main(["export", str(bag), str(tmp_path / "out"), *streams]) == 0
    assert "/ORB-SLAM is /ORB_SLAM" in "".join(capsys.readouterr())
    with open_run(bag) as before, open_run(tmp_path / "out") as after:
        assert after.streams["/S_PTAM"].messages == before.stream("S-PTAM").messages
