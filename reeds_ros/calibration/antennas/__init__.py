"""The mounts of the GNSS receiver and the IMU, from how the lidar moves along the shore."""
