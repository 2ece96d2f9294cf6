// Vectors are [x, y, z]. A rotation is its three rows, and a pose has a fourth column.
export const add = (a, b, times = 1) => a.map((each, i) => each + times * b[i]);
export const minus = (a, b) => add(a, b, -1);
export const scaled = (a, times) => a.map((each) => each * times);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const column = (rows, index) => rows.map((row) => row[index]);
export const turned = (rows, v) => rows.map((row) => dot(row, v));
export const turnedBack = (rows, v) => [0, 1, 2].map((i) => dot(column(rows, i), v));
export const moved = (pose, point) => add(turned(pose, point), column(pose, 3));
export const product = (a, b) => a.map((row) => turnedBack(b, row));
export const UP = [0, 0, 1];

export function rotationOf([roll, pitch, yaw]) {
  const [[cr, sr], [cp, sp], [cy, sy]] = [roll, pitch, yaw].map((a) => [Math.cos(a), Math.sin(a)]);
  return [
    [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
    [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
    [-sp, cp * sr, cp * cr],
  ];
}

export function anglesOf([[xx], [yx], [zx, zy, zz]]) {
  return [Math.atan2(zy, zz), Math.atan2(-zx, Math.hypot(xx, yx)), Math.atan2(yx, xx)];
}

// The angles after a turn about one of the box's own axes.
export function turnedAbout(angles, axis, rad) {
  return anglesOf(product(rotationOf(angles), rotationOf([0, 1, 2].map((i) => (i === axis) * rad))));
}

const CORNERS = [...Array(8).keys()].map((n) => [4, 2, 1].map((bit) => (n & bit ? 0.5 : -0.5)));
const EDGES = CORNERS.flatMap((_, n) => [1, 2, 4].filter((bit) => !(n & bit)).map((bit) => [n, n | bit]));

// The twelve edges, and then an arrowhead on the top that points to the bow.
export function linesOf(box) {
  const rotation = rotationOf(box.angles_rad);
  const inBox = (shares) => add(box.centre_m, turned(rotation, shares.map((share, i) => share * box.size_m[i])));
  const corners = CORNERS.map(inBox);
  const arrow = [-0.5, 0.5].map((side) => [inBox([0.5, 0, 0.5]), inBox([0.3, side, 0.5])]);
  return [...EDGES.map(([a, b]) => [corners[a], corners[b]]), ...arrow];
}

// Where the ray meets the plane, or null if it does so behind its start or at a glance.
export function onPlane({ start, way }, point, normal) {
  const along = dot(minus(point, start), normal) / dot(way, normal);
  return along > 0 && along < 1e4 ? add(start, way, along) : null;
}

// The part of a line that has no positive product with any plane through the origin.
export function clipped(from, to, planes) {
  let [first, last] = [0, 1];
  for (const plane of planes) {
    const [a, b] = [dot(plane, from), dot(plane, to)];
    if (a > 0 && b > 0) return null;
    if (a > 0) first = Math.max(first, a / (a - b));
    if (b > 0) last = Math.min(last, a / (a - b));
  }
  return first < last ? [first, last].map((share) => add(from, minus(to, from), share)) : null;
}

export function boundsOf(points) {
  const [xs, ys] = [column(points, 0), column(points, 1)];
  return { left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs), bottom: Math.max(...ys) };
}
