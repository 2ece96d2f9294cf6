task: odometry
command: "{python} lidar_subscriber.py"
inputs:
  lidar: /points
output: /pose
