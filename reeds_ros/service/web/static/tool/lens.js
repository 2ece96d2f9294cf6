// A camera's lens, by OpenCV's models. Pixels count from the first one's outer corner.
import { add, clipped, minus } from "./maths.js";

const STRAIGHT = 0.04; // A lens bends a line that is longer than this, in focal lengths.

function distorted({ d, distortion_model }, x, y) {
  const r2 = x * x + y * y;
  if (distortion_model === "equidistant") {
    const angle = Math.atan(Math.sqrt(r2));
    const bent = angle * (1 + d.reduce((sum, k, i) => sum + k * angle ** (2 * i + 2), 0));
    return r2 ? [x, y].map((each) => (each * bent) / Math.sqrt(r2)) : [x, y];
  }
  const [k1 = 0, k2 = 0, p1 = 0, p2 = 0, k3 = 0, k4 = 0, k5 = 0, k6 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0] = d;
  const radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)));
  return [
    x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2),
    y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + r2 * (s3 + r2 * s4),
  ];
}

export function toPixel(camera, [x, y, z]) {
  const [[u, v], { k }] = [distorted(camera, x / z, y / z), camera];
  return [k[0] * u + k[2] + 0.5, k[4] * v + k[5] + 0.5];
}

export function toRay(camera, [left, top]) {
  const { k } = camera;
  const wanted = [(left - 0.5 - k[2]) / k[0], (top - 0.5 - k[5]) / k[4]];
  let ray = wanted;
  for (let round = 0; round < 50; round++) ray = add(ray, minus(wanted, distorted(camera, ...ray)));
  return [...ray, 1];
}

// The pixels along what the camera sees of a line in its optical frame.
export function toPixels(camera, from, to) {
  const [first, last] = clipped(from, to, camera.view_planes) ?? [];
  if (!first || first[2] <= 0 || last[2] <= 0) return [];
  const [a, b] = [first, last].map((point) => point.map((each) => each / point[2]));
  const steps = Math.ceil(Math.hypot(...minus(b, a)) / STRAIGHT) || 1;
  return [...Array(steps + 1).keys()].map((step) => toPixel(camera, add(a, minus(b, a), step / steps)));
}
