// What all views share: boxes drawn over them, and the mouse selecting, moving and drawing those.
// A view gives pathMaker(), whose function turns a line of the world into pixels,
// ray(at), pan(by, event), zoom(times, at), home() and focus(box).
import { boxAlong, boxOn, create, keep } from "./edits.js";
import { UP, add, boundsOf, dot, linesOf, minus, onPlane } from "./maths.js";
import { select, work } from "./session.js";
import { boatM, boxes, changed, colourOf, eachPoint, listen, nameOf, say, state } from "./state.js";

const CLICK_PX = 4;
const REACH_PX = 6;
const NAMED_PX = 14;

export const views = [];

export class View {
  size = [1, 1];
  sketch = null; // a box that is being drawn

  constructor(figure) {
    this.figure = figure;
    this.canvas = figure.appendChild(document.createElement("canvas"));
    this.pen = this.canvas.getContext("2d");
    const button = Object.assign(document.createElement("button"), { textContent: "⤢", title: "Enlarge (Space)" });
    figure.appendChild(button).onclick = () => figure.classList.toggle("large");
    this.canvas.onpointerdown = (event) => this.#press(event);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(1.25 ** -Math.sign(event.deltaY), this.#at(event));
      this.redraw();
    });
    new ResizeObserver(() => this.resized()).observe(figure);
    listen(() => this.redraw());
    views.push(this);
  }

  resized() {
    this.size = [this.figure.clientWidth, this.figure.clientHeight];
    this.redraw();
  }

  redraw() {
    if (!state.instant || this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      const [width, height] = this.size.map((side) => Math.round(side * devicePixelRatio));
      if (width !== this.canvas.width || height !== this.canvas.height) Object.assign(this.canvas, { width, height });
      this.pen.reset();
      this.pen.scale(devicePixelRatio, devicePixelRatio);
      this.pen.font = "11px system-ui, sans-serif";
      this.canvas.style.cursor = state.tool === "select" ? "" : "crosshair";
      this.draw();
    });
  }

  draw() {
    for (const box of [...boxes(), ...(this.sketch ? [this.sketch] : [])]) this.drawBox(box);
  }

  stroke(paths, colour, width = 1, dashes = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).setLineDash(dashes);
    pen.beginPath();
    for (const path of paths) path.forEach((at, step) => (step ? pen.lineTo(...at) : pen.moveTo(...at)));
    pen.stroke();
  }

  pathsOf(box) {
    const path = this.pathMaker();
    return linesOf(box).map((line) => path(...line)).filter((path) => path.length);
  }

  drawBox(box, hasName = true) {
    const [paths, isSelected] = [this.pathsOf(box), box.id === state.selected];
    if (!paths.length) return;
    if (this.isBright) this.stroke(paths, "#0008", isSelected ? 3.5 : 2.5);
    this.stroke(paths, isSelected ? "#ffe14d" : colourOf(box), isSelected ? 1.5 : 1, box.isGhost ? [4, 4] : []);
    const { left, top, right, bottom } = boundsOf(paths.flat());
    // The numbers of far boxes would hide each other.
    if (!box.id || !hasName || (!isSelected && Math.max(right - left, bottom - top) < NAMED_PX)) return;
    const text = isSelected ? nameOf(box) : String(box.id);
    this.pen.fillStyle = "#000a";
    this.pen.fillRect(left - 1, top - 16, this.pen.measureText(text).width + 4, 13);
    this.pen.fillStyle = this.pen.strokeStyle;
    this.pen.fillText(text, left + 1, top - 6);
  }

  // The smallest first.
  boxesAt([x, y]) {
    const hits = boxes().flatMap((box) => {
      const { left, top, right, bottom } = boundsOf(this.pathsOf(box).flat());
      const isHit = x > left - REACH_PX && x < right + REACH_PX && y > top - REACH_PX && y < bottom + REACH_PX;
      return isHit ? [{ box, area: (right - left) * (bottom - top) }] : [];
    });
    return hits.sort((a, b) => a.area - b.area).map(({ box }) => box);
  }

  // The normal of the plane in which a box is dragged.
  dragNormal() {
    return UP;
  }

  // A gesture has move(at, by, event) and end(hasMoved).
  gesture(at, event) {
    if (event.button || event.shiftKey || !boatM()) return this.panning();
    if (state.tool === "box") return this.drawing(at);
    const hits = this.boxesAt(at);
    const held = hits.find((box) => box.id === state.selected);
    const { move, end } = held ? this.moving(held, at) : this.panning();
    const next = hits[(hits.indexOf(held) + 1) % hits.length];
    return { move, end: (hasMoved) => (hasMoved ? end(true) : select(next?.id ?? null)) };
  }

  panning() {
    return { move: (_, by, event) => this.pan(by, event), end: () => {} };
  }

  moving(box, from) {
    const [start, normal] = [box.centre_m, this.dragNormal(box)];
    const under = (at) => onPlane(this.ray(at), start, normal);
    const grip = under(from);
    return {
      move: (at) => grip && under(at) && (box.centre_m = add(start, minus(under(at), grip))),
      end: (hasMoved) => hasMoved && keep(box),
    };
  }

  drawing(from) {
    const under = (at) => onPlane(this.ray(at), boatM(), UP);
    return {
      move: (at) => (this.sketch = under(from) && under(at) && boxAlong(under(from), under(at))),
      end: (hasMoved) => this.finishDrawing(hasMoved, from),
    };
  }

  finishDrawing(hasMoved, at) {
    const point = !hasMoved && (this.pointAt(at) ?? onPlane(this.ray(at), boatM(), UP));
    const box = hasMoved ? this.sketch : point && boxOn(point, boatM()[2]);
    this.sketch = null;
    if (box) create(box, { fits: !hasMoved });
    else say("there is no point and no water there to put a box on", true);
  }

  // The lidar's nearest point within a few pixels.
  pointAt(at) {
    const [ray, beside] = [this.ray(at), this.ray(add(at, [REACH_PX, 0]))];
    const [[sx, sy, sz], [wx, wy, wz], norm] = [ray.start, ray.way, dot(ray.way, ray.way)];
    const [gapM, spread] = ["start", "way"].map((part) => Math.hypot(...minus(beside[part], ray[part])));
    let [found, nearest] = [null, Infinity];
    eachPoint((x, y, z) => {
      const along = ((x - sx) * wx + (y - sy) * wy + (z - sz) * wz) / norm;
      const off2 = (x - sx - along * wx) ** 2 + (y - sy - along * wy) ** 2 + (z - sz - along * wz) ** 2;
      if (along > 0 && along < nearest && off2 < (gapM + spread * along) ** 2) [found, nearest] = [[x, y, z], along];
    });
    return found;
  }

  #at({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #press(event) {
    if (!state.instant) return;
    document.activeElement.blur();
    const from = this.#at(event);
    const { move, end } = this.gesture(from, event);
    let [last, hasMoved] = [from, false];
    state.isDragging = true;
    this.canvas.setPointerCapture(event.pointerId);
    this.canvas.onpointermove = (moving) => {
      const at = this.#at(moving);
      hasMoved ||= Math.hypot(...minus(at, from)) > CLICK_PX;
      if (!hasMoved) return;
      move(at, minus(at, last), moving);
      last = at;
      changed();
    };
    this.canvas.onlostpointercapture = () => {
      this.canvas.onpointermove = this.canvas.onlostpointercapture = null;
      state.isDragging = false;
      end(hasMoved);
      changed();
      work();
    };
  }
}
