// One camera, with the boxes and masks in it. Its units are the frame's pixels.
import { putMask, usualSize } from "./edits.js";
import { toPixels, toRay } from "./lens.js";
import { UP, add, boundsOf, column, dot, linesOf, minus, moved, onPlane, scaled, turnedBack } from "./maths.js";
import { PictureView } from "./picture_view.js";
import { boatM, colourOf, eachPoint, listen, say, selectedBox, state } from "./state.js";

const REACH_PX = 6;
const FAR_M = 300; // for what is drawn above the horizon, and has no points

export function pixelPaths(camera, pose, box) {
  return pose ? linesOf(box).map((ends) => toPixels(camera, ...ends.map((end) => moved(pose, end)))) : [];
}

export class CameraView extends PictureView {
  isBright = true;
  leastZoom = 1;
  corners = []; // of a mask that is being drawn

  constructor(parent, number) {
    const camera = state.labels.cameras[number];
    super(parent, camera.topic + (camera.view_planes ? "" : " (not calibrated)"));
    Object.assign(this, { number, camera }).home();
    this.figure.id = `camera-${number}`;
    listen(() => {
      const owner = `${state.tool} ${state.selected} ${state.instant.time_ms}`;
      if (owner !== this.owner && this.corners.length) say("the mask that was begun is dropped; Enter closes one", true);
      if (owner !== this.owner) [this.corners, this.owner] = [[], owner];
    });
  }

  get scale() {
    return this.zoomed * Math.min(this.size[0] / this.camera.width, this.size[1] / this.camera.height);
  }

  get pose() {
    return state.instant.shots[this.number]?.camera_from_world;
  }

  address(atMs) {
    return `instants/${atMs}/cameras/${this.number}`;
  }

  windowAt(instant) {
    return { ...super.windowAt(instant), gain_ev: state.gainEv };
  }

  middle() {
    return add([this.camera.width / 2, this.camera.height / 2], this.offset);
  }

  focus(box) {
    const pixels = pixelPaths(this.camera, this.pose, box).flat();
    this.home();
    if (!pixels.length) return;
    const { left, top, right, bottom } = boundsOf(pixels);
    const wanted = Math.min(8, 0.6 * this.size[0] / (right - left), 0.6 * this.size[1] / (bottom - top));
    this.zoomed = Math.max(1, wanted / this.scale);
    this.offset = minus([(left + right) / 2, (top + bottom) / 2], this.middle());
  }

  pathMaker() {
    const [{ camera, pose, scale }, corner] = [this, this.toView([0, 0])];
    if (!pose) return () => [];
    return (from, to) => toPixels(camera, moved(pose, from), moved(pose, to)).map((pixel) => add(corner, pixel, scale));
  }

  ray(at) {
    const start = scaled(turnedBack(this.pose, column(this.pose, 3)), -1);
    return { start, way: turnedBack(this.pose, toRay(this.camera, this.toUnits(at))) };
  }

  // A picture tells no range, so a box keeps its own.
  dragNormal() {
    return this.pose[2];
  }

  gesture(at, event) {
    if (!this.pose || event.button) return this.panning();
    return state.tool === "mask" ? this.#masking(at) : super.gesture(at, event);
  }

  drawing(from) {
    return {
      move: (at) => (this.sketch = this.#boxWithin(from, at)),
      end: (hasMoved) => this.finishDrawing(hasMoved, from),
    };
  }

  // Broadside on, at the range of the points in the rectangle, or else of its foot on the water.
  #boxWithin(from, to) {
    const { left, top, right, bottom } = boundsOf([from, to]);
    const [low, high] = [[left, top], [right, bottom]].map((at) => toRay(this.camera, this.toUnits(at)));
    const [[xs, ys, zs], depthsM] = [this.pose, []];
    eachPoint((x, y, z) => {
      const depthM = zs[0] * x + zs[1] * y + zs[2] * z + zs[3];
      const across = (xs[0] * x + xs[1] * y + xs[2] * z + xs[3]) / depthM;
      const down = (ys[0] * x + ys[1] * y + ys[2] * z + ys[3]) / depthM;
      if (depthM > 0 && across > low[0] && across < high[0] && down > low[1] && down < high[1]) depthsM.push(depthM);
    });
    const foot = this.ray([(left + right) / 2, bottom]);
    const water = onPlane(foot, boatM(), UP);
    const nearM = depthsM.length > 4 ? Float64Array.from(depthsM).sort()[depthsM.length >> 2]
      : water ? dot(minus(water, foot.start), this.pose[2]) : FAR_M;
    const [lengthM, heightM] = [0, 1].map((i) => Math.max(0.05, (high[i] - low[i]) * nearM));
    const widthM = Math.max(0.05, (lengthM * usualSize()[1]) / usualSize()[0]);
    const { start, way } = this.ray([(left + right) / 2, (top + bottom) / 2]);
    const angles_rad = [0, 0, Math.atan2(this.pose[0][1], this.pose[0][0])];
    return { centre_m: add(start, way, nearM + widthM / 2), size_m: [lengthM, widthM, heightM], angles_rad, class_name: state.newClass };
  }

  // A click adds a corner, or on the first one closes the mask. A mask's corner can be dragged.
  #masking(from) {
    const box = selectedBox();
    const polygons = box?.masks[this.number]?.polygons_px ?? [];
    const isAt = (corner) => Math.hypot(...minus(this.#fromMask(corner), from)) < REACH_PX;
    const toMask = (at) => this.toUnits(at).map((each) => Math.round(100 * (each - 0.5)) / 100);
    const held = !this.corners.length && polygons.flat().find(isAt);
    const click = () => {
      if (!box || box.isGhost) say("select an object that has a box in this frame, then draw its mask", true);
      else if (this.corners.length > 2 && isAt(this.corners[0])) this.closeMask(false);
      else this.corners.push(toMask(from));
    };
    return {
      move: (at, by) => (held ? held.splice(0, 2, ...toMask(at)) : this.pan(by)),
      end: (hasMoved) => (hasMoved ? held && putMask(this.number, polygons) : click()),
    };
  }

  closeMask(isAdded) {
    const corners = this.corners.splice(0);
    const others = (isAdded && selectedBox()?.masks[this.number]?.polygons_px) || [];
    if (corners.length > 2) putMask(this.number, [...others, corners]);
  }

  #fromMask([x, y]) {
    return this.toView([x + 0.5, y + 0.5]);
  }

  draw() {
    super.draw();
    for (const box of state.instant.boxes) {
      const { polygons_px: polygons = [], is_key } = box.masks[this.number] ?? {};
      const paths = polygons.map((polygon) => [...polygon, polygon[0]].map((corner) => this.#fromMask(corner)));
      this.stroke(paths, colourOf(box), 1, is_key ? [] : [3, 3]);
      Object.assign(this.pen, { fillStyle: colourOf(box), globalAlpha: 0.3 }).fill("evenodd");
      this.pen.globalAlpha = 1;
      if (state.tool === "mask" && box.id === state.selected) this.#drawCorners(paths.flat());
    }
    const begun = this.corners.map((corner) => this.#fromMask(corner));
    this.stroke([begun], "#ffe14d");
    this.#drawCorners(begun);
  }

  #drawCorners(corners) {
    this.pen.fillStyle = "#ffe14d";
    for (const [x, y] of corners) this.pen.fillRect(x - 2, y - 2, 4, 4);
  }
}
