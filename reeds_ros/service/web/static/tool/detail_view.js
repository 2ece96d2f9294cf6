// The selected box and its points from the top, the side or the front, with handles.
import { keep } from "./edits.js";
import { add, clamp, column, minus, rotationOf, turnedAbout, turnedBack } from "./maths.js";
import { eachPoint, selectedBox, state } from "./state.js";
import { View } from "./view.js";

const REACH_PX = 7;
const KNOB_PX = 16;

// Of the box's own axes: which points right, which up, and which it turns about.
export const TOP = [0, 1, 2], SIDE = [0, 2, 1], FRONT = [1, 2, 0];

export class DetailView extends View {
  constructor(figure, axes) {
    super(figure);
    this.axes = axes;
    this.home();
    this.canvas.addEventListener("mousemove", ({ offsetX, offsetY }) => {
      const { sides, isKnob } = (this.seat && this.#handle([offsetX, offsetY])) ?? {};
      const cursors = ["move", "ew-resize", "ns-resize", "crosshair"];
      this.canvas.style.cursor = isKnob ? "grab" : sides ? cursors[!!sides[0] + 2 * !!sides[1]] : "";
    });
  }

  home() {
    this.zoomed = 1;
  }

  focus() {}
  pan() {}

  zoom(times) {
    this.zoomed = clamp(this.zoomed * times, 0.1, 10);
  }

  // It sits on the box, but holds still while a handle of its own is dragged.
  #sit(box) {
    const [right, up] = this.axes;
    const [width, height] = this.size;
    const fitting = Math.min((width - 60) / box.size_m[right], (height - 30) / box.size_m[up]);
    const pxPerM = Math.max(0.01, 0.7 * fitting * this.zoomed);
    this.seat = { ...box, rotation: rotationOf(box.angles_rad), pxPerM };
  }

  #place(pointM) {
    const [{ rotation, centre_m, pxPerM }, [width, height]] = [this.seat, this.size];
    const own = turnedBack(rotation, minus(pointM, centre_m));
    return [width / 2 + pxPerM * own[this.axes[0]], height / 2 - pxPerM * own[this.axes[1]]];
  }

  pathMaker() {
    return (...ends) => ends.map((end) => this.#place(end));
  }

  #knob(box) {
    const [middle, way] = [this.#place(box.centre_m), column(rotationOf(box.angles_rad), this.axes[0])];
    const edge = this.#place(add(box.centre_m, way, box.size_m[this.axes[0]] / 2));
    return [edge, add(edge, minus(edge, middle), KNOB_PX / Math.hypot(...minus(edge, middle)))];
  }

  #handle(at) {
    if (Math.hypot(...minus(at, this.#knob(this.seat)[1])) < REACH_PX) return { isKnob: true };
    const offsets = [at[0] - this.size[0] / 2, this.size[1] / 2 - at[1]];
    const beyond = offsets.map((px, i) => Math.abs(px) - (this.seat.pxPerM * this.seat.size_m[this.axes[i]]) / 2);
    if (Math.max(...beyond) > REACH_PX) return null;
    return { sides: offsets.map((px, i) => (beyond[i] > -REACH_PX ? Math.sign(px) : 0)) };
  }

  gesture(from) {
    const box = selectedBox();
    const handle = box && this.seat && this.#handle(from);
    if (!handle) return this.panning();
    this.isHeld = true;
    return {
      move: (at) => Object.assign(box, handle.isKnob ? this.#turned(at) : this.#dragged(handle.sides, minus(at, from))),
      end: (hasMoved) => {
        this.isHeld = false;
        if (hasMoved) keep(box);
      },
    };
  }

  #turned([x, y]) {
    const rad = Math.atan2(this.size[1] / 2 - y, x - this.size[0] / 2);
    // A turn about y takes z toward x, against the way of the other two.
    return { angles_rad: turnedAbout(this.seat.angles_rad, this.axes[2], this.axes === SIDE ? -rad : rad) };
  }

  // A side moves while the opposite one stays. With no side, the whole box moves.
  #dragged(sides, [x, y]) {
    const { rotation, pxPerM } = this.seat;
    let [centre_m, size_m] = [this.seat.centre_m, [...this.seat.size_m]];
    [x / pxPerM, -y / pxPerM].forEach((metres, i) => {
      const axis = this.axes[i];
      size_m[axis] = Math.max(0.05, size_m[axis] + sides[i] * metres);
      const shift = sides.some(Boolean) ? (sides[i] * (size_m[axis] - this.seat.size_m[axis])) / 2 : metres;
      centre_m = add(centre_m, column(rotation, axis), shift);
    });
    return { centre_m, size_m };
  }

  draw() {
    const box = selectedBox();
    if (!box) {
      this.seat = null;
      this.pen.fillStyle = "#97a7b4";
      return this.axes === TOP && this.pen.fillText("Click a box, or press B to draw one.", 12, 40);
    }
    if (!this.isHeld) this.#sit(box);
    this.#drawPoints(box);
    this.drawBox(box, false);
    const [edge, knob] = this.#knob(box);
    this.stroke([[edge, knob]], "#ffe14d");
    this.pen.fillStyle = "#ffe14d";
    this.pen.beginPath();
    this.pen.arc(...knob, 4, 0, 2 * Math.PI);
    this.pen.fill();
  }

  // Those in the box are white. What lies well before or behind it is left out.
  #drawPoints(box) {
    const { width, height } = this.canvas;
    if (!width || !height || !state.points.length) return;
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const [cx, cy, cz] = this.seat.centre_m;
    const [[rx, ry, rz], [ux, uy, uz], [dx, dy, dz]] = this.axes.map((axis) => column(this.seat.rotation, axis));
    const [own, halves] = [rotationOf(box.angles_rad), box.size_m.map((side) => side / 2)];
    const [deepM, scale] = [1.2 * halves[this.axes[2]] + 1, this.seat.pxPerM * devicePixelRatio];
    const [[bx, by, bz], [[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]]] = [box.centre_m, own];
    eachPoint((x, y, z) => {
      if (Math.abs((x - cx) * dx + (y - cy) * dy + (z - cz) * dz) > deepM) return;
      const across = Math.round(width / 2 + scale * ((x - cx) * rx + (y - cy) * ry + (z - cz) * rz));
      const down = Math.round(height / 2 - scale * ((x - cx) * ux + (y - cy) * uy + (z - cz) * uz));
      if (across < 1 || across >= width || down < 1 || down >= height) return;
      const isInside =
        Math.abs((x - bx) * xx + (y - by) * yx + (z - bz) * zx) <= halves[0] &&
        Math.abs((x - bx) * xy + (y - by) * yy + (z - bz) * zy) <= halves[1] &&
        Math.abs((x - bx) * xz + (y - by) * yz + (z - bz) * zz) <= halves[2];
      const place = down * width + across;
      pixels[place] = pixels[place - 1] = pixels[place - width] = pixels[place - width - 1] = isInside ? 0xffffffff : 0xffd09040;
    }, this.seat.centre_m, Math.hypot(width / scale / 2, height / scale / 2, deepM));
    this.pen.putImageData(image, 0, 0);
  }
}
