// A view of a picture that the server draws: of just the part that is shown, at the size shown.
import { add, clamp } from "./maths.js";
import { Refusal, picture } from "./server.js";
import { sources } from "./session.js";
import { state } from "./state.js";
import { View } from "./view.js";

const LEAST_PX = [240, 120];
const MOST_PX = 2560;
const SETTLE_MS = 120;

// A view gives address(atMs), middle(instant), home() and the `scale` of its pixels to a unit.
export class PictureView extends View {
  shown = null;

  constructor(parent, caption) {
    const figure = parent.appendChild(document.createElement("figure"));
    figure.appendChild(document.createElement("figcaption")).textContent = caption;
    super(figure);
    sources.push(this);
  }

  toView(units) {
    return add(this.size.map((side) => side / 2), add(units, this.middle(state.instant), -1), this.scale);
  }

  toUnits(at) {
    return add(this.middle(state.instant), add(at, this.size, -0.5), 1 / this.scale);
  }

  pan(by) {
    this.offset = add(this.offset, by, -1 / this.scale);
    this.reload();
  }

  zoom(times, at) {
    const before = this.toUnits(at);
    this.zoomed = clamp(this.zoomed * times, this.leastZoom, (this.zoomed * 24) / this.scale);
    this.offset = add(this.offset, add(before, this.toUnits(at), -1));
    this.reload();
  }

  home() {
    Object.assign(this, { zoomed: 1, offset: [0, 0] });
    this.reload();
  }

  resized() {
    super.resized();
    this.reload();
  }

  windowAt(instant) {
    const density = Math.min(devicePixelRatio, MOST_PX / Math.max(...this.size));
    const [width, height] = this.size.map((side, i) => Math.max(LEAST_PX[i], Math.round(side * density)));
    const [scale, middle] = [clamp(this.scale * density, 0.001, 64), this.middle(instant)];
    return { left: middle[0] - width / scale / 2, top: middle[1] - height / scale / 2, scale, width, height };
  }

  async fetch(atMs, window) {
    try {
      return { window, bitmap: await picture(this.address(atMs), window) };
    } catch (error) {
      if (error instanceof Refusal) return { fault: error.status === 404 ? "No frame at this time" : error.message };
      throw error;
    }
  }

  async load(atMs, instant) {
    const loaded = await this.fetch(atMs, this.windowAt(this.followsBoat ? await instant : null));
    return () => {
      this.#show(loaded);
      this.reload();
    };
  }

  // Meanwhile the old picture is stretched.
  reload() {
    clearTimeout(this.timer);
    this.timer = setTimeout(async () => {
      if (!state.instant) return;
      const [{ time_ms }, window] = [state.instant, this.windowAt(state.instant)];
      const isWanted = () => time_ms === state.instant.time_ms && same(window, this.windowAt(state.instant));
      if (this.shown?.fault || same(window, this.shown?.window)) return;
      const loaded = await this.fetch(time_ms, window).catch(() => null);
      if (loaded && isWanted()) this.#show(loaded);
    }, SETTLE_MS);
  }

  #show(loaded) {
    this.shown?.bitmap?.close();
    this.shown = loaded;
    this.redraw();
  }

  draw() {
    const { bitmap, window, fault } = this.shown ?? {};
    if (bitmap) {
      const times = this.scale / window.scale;
      this.pen.drawImage(bitmap, ...this.toView([window.left, window.top]), times * bitmap.width, times * bitmap.height);
    } else if (fault) {
      this.pen.fillStyle = "#97a7b4";
      this.pen.fillText(fault, 12, 40);
    }
    super.draw();
  }
}

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
