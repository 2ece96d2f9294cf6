task: detection_2d
# For an installed node: ros2 run my_package detector --ros-args -p threshold:={threshold}
command: "{python} detector.py --ros-args -p threshold:={threshold}"
parameters:
  threshold: 140
inputs:
  camera: /image_raw
output: /detections
