// The radars' picture, with north up. Its units are metres east and south.
import { add } from "./maths.js";
import { PictureView } from "./picture_view.js";
import { boatM, state } from "./state.js";
import { drawBoat } from "./world_view.js";

const ACROSS_M = 500;
const ABOVE_M = 1000;

export class RadarView extends PictureView {
  followsBoat = true;
  leastZoom = 0.01;

  constructor(parent) {
    super(parent, "Radar, north up");
    this.home();
  }

  get scale() {
    return (this.zoomed * Math.min(...this.size)) / ACROSS_M;
  }

  address(atMs) {
    return `instants/${atMs}/radar`;
  }

  middle({ world_from_body: pose }) {
    return add(pose ? [pose[0][3], -pose[1][3]] : [0, 0], this.offset);
  }

  focus({ centre_m: [east, north], size_m }) {
    this.offset = add(this.offset, add([east, -north], this.middle(state.instant), -1));
    this.zoomed = ACROSS_M / (40 + 3 * size_m[0]);
    this.reload();
  }

  pathMaker() {
    const [{ scale }, origin] = [this, this.toView([0, 0])];
    return (...ends) => ends.map(([east, north]) => add(origin, [east, -north], scale));
  }

  ray(at) {
    const [east, south] = this.toUnits(at);
    return { start: [east, -south, boatM()[2] + ABOVE_M], way: [0, 0, -1] };
  }

  draw() {
    super.draw();
    if (boatM()) drawBoat(this, [100, 200]);
  }
}
