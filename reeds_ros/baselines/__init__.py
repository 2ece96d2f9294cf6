"""Reference algorithms. Importing this imports neither ROS nor OpenCV."""

BASELINES = {
    "mono_odometry": "reeds_ros.baselines.mono_odometry:MonoOdometry",
    "water_detector": "reeds_ros.baselines.water_detector:WaterDetector",
}
