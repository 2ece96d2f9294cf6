"""Reference algorithms. Importing this imports neither ROS nor OpenCV."""

_CLASSES = {
    "mono_odometry": ("odometry", "mono_odometry:MonoOdometry"),
    "stereo_odometry": ("odometry", "stereo_odometry:StereoOdometry"),
    "kiss_icp": ("odometry", "kiss_icp:KissIcp"),
    "radar_odometry": ("odometry", "radar_odometry:RadarOdometry"),
    "cloud_accumulator": ("reconstruction_3d", "cloud_accumulator:CloudAccumulator"),
    "sgbm": ("stereo_disparity", "sgbm:Sgbm"),
    "dis_flow": ("optical_flow", "dis_flow:DisFlow"),
    "ego_flow": ("scene_flow", "ego_flow:EgoFlow"),
    "water_detector": ("detection_2d", "water_detector:WaterDetector"),
    "lidar_clusters": ("detection_3d", "lidar_clusters:LidarClusters"),
    "kalman_tracker_2d": ("tracking_2d", "kalman_tracker_2d:KalmanTracker2D"),
    "kalman_tracker_3d": ("tracking_3d", "kalman_tracker_3d:KalmanTracker3D"),
    "water_segmenter": ("semantic_segmentation", "water_segmenter:WaterSegmenter"),
    "water_instances": ("instance_segmentation", "water_instances:WaterInstances"),
    "constant_velocity": ("forecasting", "constant_velocity:ConstantVelocity"),
    "temporal_median": ("restoration", "temporal_median:TemporalMedian"),
    "sea_plane_depth": ("monocular_depth", "sea_plane_depth:SeaPlaneDepth"),
    "sea_plane_video_depth": ("video_depth", "sea_plane_depth:SeaPlaneVideoDepth"),
    "sea_plane_sparse_depth": ("sparse_depth", "sea_plane_depth:SeaPlaneSparseDepth"),
    "orb_pose": ("relative_pose", "orb_pose:OrbPose"),
    "orb_matcher": ("keypoint_matching", "orb_matcher:OrbMatcher"),
}
BASELINES = {name: f"{__name__}.{place}" for name, (_, place) in _CLASSES.items()}
BASELINE_TASKS = {name: task for name, (task, _) in _CLASSES.items()}
