from reeds_ros.replay.paced.backlog import LENT_DEPTH, Backlog, Due
from reeds_ros.replay.seats import Input, Subscription

LEFT, RIGHT = (Subscription(None, 0, [Input("camera", "/a", pool=object())]) for _ in range(2))
IMU = Subscription(None, 2, [Input("imu", "/imu")])


def add(backlog, subscriptions):
    dues = [Due(order, order, each, []) for order, each in enumerate(subscriptions)]
    return [out.order for due in dues for out in backlog.add(due)]


def test_a_burst_is_kept_whole_and_in_order():
    assert add(backlog := Backlog(), [LEFT, IMU] * LENT_DEPTH) == []
    assert [due.order for due in backlog.take()] == list(range(2 * LENT_DEPTH))
    assert backlog.take() == []


def test_behind_it_keeps_the_newest_frame_of_each_camera_and_every_small_message():
    count = 3 * (LENT_DEPTH + 1)
    pushed_out = add(backlog := Backlog(), [LEFT, RIGHT, IMU] * (LENT_DEPTH + 1))
    kept = [due.order for due in backlog.take()]
    assert kept == [*range(2, count - 3, 3), count - 3, count - 2, count - 1]
    assert sorted(pushed_out + kept) == list(range(count))
    assert add(backlog, [LEFT, LEFT]) == [0]
