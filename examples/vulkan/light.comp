// Grows a box round the light pixels below the sky, in a mono8 frame.
#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Frame { uint words[]; };
layout(binding = 1) buffer Box { uint width, first, count, left, top, right, bottom; };

void main() {
  uint place = first + gl_GlobalInvocationID.x;
  if (place >= count || bitfieldExtract(words[place / 4], int(8 * (place % 4)), 8) < 140) return;
  uint x = place % width, y = place / width;
  if (x < left) atomicMin(left, x);
  if (y < top) atomicMin(top, y);
  if (x >= right) atomicMax(right, x + 1);
  if (y >= bottom) atomicMax(bottom, y + 1);
}
