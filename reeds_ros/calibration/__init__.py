"""What a run tells about itself: where the boat was. Internal; `reeds truth` is the way in."""
