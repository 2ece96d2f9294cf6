"""What a run tells about itself. Internal; `reeds calibrate` and `reeds truth` are the ways in."""
