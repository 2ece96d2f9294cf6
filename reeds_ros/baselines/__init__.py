"""Reference algorithms. Importing this imports neither ROS nor OpenCV."""

_CLASSES = {
    "mono_odometry": "mono_odometry:MonoOdometry",
    "stereo_odometry": "stereo_odometry:StereoOdometry",
    "kiss_icp": "kiss_icp:KissIcp",
    "radar_odometry": "radar_odometry:RadarOdometry",
    "cloud_accumulator": "cloud_accumulator:CloudAccumulator",
    "sgbm": "sgbm:Sgbm",
    "dis_flow": "dis_flow:DisFlow",
    "ego_flow": "ego_flow:EgoFlow",
    "water_detector": "water_detector:WaterDetector",
    "lidar_clusters": "lidar_clusters:LidarClusters",
    "kalman_tracker_2d": "kalman_tracker_2d:KalmanTracker2D",
    "kalman_tracker_3d": "kalman_tracker_3d:KalmanTracker3D",
    "water_segmenter": "water_segmenter:WaterSegmenter",
    "water_instances": "water_instances:WaterInstances",
    "constant_velocity": "constant_velocity:ConstantVelocity",
    "temporal_median": "temporal_median:TemporalMedian",
    "sea_plane_depth": "sea_plane_depth:SeaPlaneDepth",
    "sea_plane_video_depth": "sea_plane_depth:SeaPlaneVideoDepth",
    "sea_plane_sparse_depth": "sea_plane_depth:SeaPlaneSparseDepth",
    "orb_pose": "orb_pose:OrbPose",
    "orb_matcher": "orb_matcher:OrbMatcher",
}
BASELINES = {name: f"{__name__}.{place}" for name, place in _CLASSES.items()}
