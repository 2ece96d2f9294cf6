"""Small made-up runs, outputs and evaluations for the tests of scoring."""

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.scoring import RunScorer
from reeds_ros.scoring.results import write_results
from reeds_ros.tasks import Instance, Outcome, Step, StepKind
from reeds_ros.truth import BOX, BoxTruth, PoseTruth, Truth

TOPIC = "/camera/image"
START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 100_000_000
SIZE = (160, 120)
CLASSES = {1: "boat", 2: "buoy"}

BOAT_FROM_CAMERA = np.eye(4)
BOAT_FROM_CAMERA[:3, :3] = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True).as_matrix()
BOAT_FROM_CAMERA[:3, 3] = (4.0, 0.5, 2.5)


def stamps(count):
    return START_NS + PERIOD_NS * np.arange(count)


def voyage(count, step_m=2.0):
    """The boat's poses on a made-up path that turns and rolls."""
    n = np.arange(count)
    yaw = 0.9 * np.sin(n / 17) + n / 40
    poses = np.tile(np.eye(4), (count, 1, 1))
    angles = np.stack([0.1 * np.sin(n / 3), 0.05 * np.cos(n / 4), yaw], axis=1)
    poses[:, :3, :3] = Rotation.from_euler("xyz", angles).as_matrix()
    poses[:, :3, 3] = np.cumsum(step_m * poses[:, :3, 0], axis=0)
    return poses


def pose_truth(poses, stamps_ns=None):
    stamps_ns = stamps(len(poses)) if stamps_ns is None else stamps_ns
    return Truth(poses=PoseTruth("base_link", Trajectory(stamps_ns, poses)))


def box_truth(frames, classes=CLASSES):
    """`frames` maps each labelled frame's number to its (class, box) pairs."""
    rows = [
        (START_NS + frame * PERIOD_NS, class_id, box, box[2] * box[3], False)
        for frame, boxes in sorted(frames.items())
        for class_id, box in boxes
    ]
    labelled_ns = START_NS + PERIOD_NS * np.array(sorted(frames))
    return Truth(boxes_2d={TOPIC: BoxTruth(classes, labelled_ns, np.array(rows, BOX), "made up")})


def make_run(path, truth=None, frames=3, layout="mono", tile=((400, 400), (400, 400)), **options):
    calibration = Calibration(
        cameras={TOPIC: Camera("camera", *SIZE)},
        transforms=[Transform("base_link", "camera", BOAT_FROM_CAMERA)],
    )
    roles = {"camera": TOPIC}
    with create_run(
        path, roles=roles, calibration=calibration, rig_name="rig", **options
    ) as writer:
        camera = writer.camera(TOPIC, FrameFormat(*SIZE, bit_depth=10, layout=layout))
        for stamp_ns in stamps(frames).tolist():
            camera.write(stamp_ns, np.tile(np.uint16(tile), (SIZE[1] // 2, SIZE[0] // 2)))
        if truth:
            writer.add_truth(truth)
    return open_run(path)


def instance(name, task, preset="source@native", roles=("camera",), size=SIZE):
    inputs = {role: TOPIC if number == 0 else f"/{role}" for number, role in enumerate(roles)}
    return Instance(name, task, preset, {}, inputs, roles[0], "camera", size, PERIOD_NS)


def make(type_name, *fields):
    package, name = type_name.split("/")
    return message_class(f"{package}/msg/{name}")(*fields)


def _output(message):
    return message.__msgtype__, serialize(message)


def _pose(position=(0, 0, 0), xyzw=(0, 0, 0, 1)):
    point, turn = make("geometry_msgs/Point", *position), make("geometry_msgs/Quaternion", *xyzw)
    return make("geometry_msgs/Pose", point, turn)


def pose_output(stamp_ns, matrix=None, *, child=None, position=(0, 0, 0), xyzw=(0, 0, 0, 1)):
    """A PoseStamped, or an Odometry if it has a child frame."""
    if matrix is not None:
        position, xyzw = matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat()
    header, pose = header_message(int(stamp_ns), "odom"), _pose(position, xyzw)
    if child is None:
        return _output(make("geometry_msgs/PoseStamped", header, pose))
    still = make("geometry_msgs/Vector3", 0, 0, 0)
    twist = make("geometry_msgs/Twist", still, still)
    return _output(
        make(
            "nav_msgs/Odometry",
            header,
            child,
            make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )
    )


def boxes_output(stamp_ns, boxes, theta=0.0, ids=()):
    """Each box is (class, xywh) followed by its score, if that is not 1."""
    header, detections = header_message(int(stamp_ns), "camera"), []
    unused = make("geometry_msgs/PoseWithCovariance", _pose(), np.zeros(36))
    for name, (x, y, width, height), *score in boxes:
        guess = make("vision_msgs/ObjectHypothesis", str(name), *(score or [1.0]))
        point = make("vision_msgs/Point2D", x + width / 2, y + height / 2)
        centre = make("vision_msgs/Pose2D", point, theta)
        box = make("vision_msgs/BoundingBox2D", centre, width, height)
        results = [make("vision_msgs/ObjectHypothesisWithPose", guess, unused)]
        detections.append(make("vision_msgs/Detection2D", header, results, box, ""))
    for detection, name in zip(detections, ids, strict=False):
        detection.id = name
    return _output(make("vision_msgs/Detection2DArray", header, detections))


def frame_step(stamp_ns, *outputs, ms=1.0, role="camera"):
    stamp_ns, duration_ns = int(stamp_ns), round(ms * 1e6)
    return Step(StepKind.INPUT, stamp_ns, role, stamp_ns, duration_ns, duration_ns // 2, outputs)


def other_step(kind, clock_ns, *outputs, ms=1.0):
    return Step(kind, int(clock_ns), "", 0, round(ms * 1e6), 0, outputs)


def pose_steps(poses, **options):
    """A step for each frame, which answers unless its pose is None."""
    return [
        frame_step(stamp_ns, *([] if pose is None else [pose_output(stamp_ns, pose, **options)]))
        for stamp_ns, pose in zip(stamps(len(poses)), poses, strict=True)
    ]


def box_steps(frames):
    """A step for each frame, which answers unless its boxes are None."""
    return [
        frame_step(stamp_ns, *([] if boxes is None else [boxes_output(stamp_ns, boxes)]))
        for stamp_ns, boxes in zip(stamps(len(frames)), frames, strict=True)
    ]


def score_run(out, run, plays, number=0, **facts):
    """Each play is an instance and its steps, followed by its outcome if it has one."""
    scorer = RunScorer(run, number, [play[0] for play in plays], out)
    for index, play in enumerate(plays):
        for step in play[1]:
            scorer.add(index, step)
    scorer.finish([play[2] if len(play) > 2 else Outcome() for play in plays], facts)


def evaluate(folder, truth, *plays):
    """The results of one run, in the order of the plays."""
    with make_run(folder / "run", truth) as run:
        score_run(folder / "out", run, plays)
        return write_results(folder / "out", [run])["results"]
