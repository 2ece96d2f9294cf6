// The lidars' points in 3D, by WebGL, from a place that follows the boat.
import { add, clamp, clipped, column, minus, scaled, turned, turnedBack } from "./maths.js";
import { POINT_STEP_M, boatM, say, state } from "./state.js";
import { View } from "./view.js";

const FOCAL = 1.1; // in heights of the view
const WIDE = [[1, 0, -9], [-1, 0, -9], [0, 1, -9], [0, -1, -9]];
const RINGS_M = [25, 50, 100, 200];

const VERTEX = `
attribute vec3 steps;
uniform mat3 turn;
uniform vec3 eye;
uniform vec3 lens;
varying vec3 colour;
void main() {
  vec3 place = steps * ${POINT_STEP_M};
  vec3 seen = turn * (place - eye);
  gl_Position = vec4(lens.xy * seen.xy, seen.z - 0.2, seen.z);
  gl_PointSize = lens.z;
  float height = clamp(place.z / 8.0, 0.0, 1.0);
  colour = mix(mix(vec3(.16, .38, .6), vec3(.55, .9, .9), min(4.0 * height, 1.0)), vec3(1., .93, .8), height);
}`;
const FRAGMENT = "precision mediump float; varying vec3 colour; void main() { gl_FragColor = vec4(colour, 1.); }";

export class WorldView extends View {
  constructor(figure) {
    super(figure);
    this.cloud = figure.insertBefore(document.createElement("canvas"), this.canvas);
    this.cloud.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.cloud.addEventListener("webglcontextrestored", () => this.#prepare());
    this.gl = this.cloud.getContext("webgl", { antialias: false });
    if (this.gl) this.#prepare();
    else say("this browser has no WebGL, so the 3D view shows no points", true);
    this.home();
  }

  #prepare() {
    const { gl } = this;
    const driver = gl.getExtension("WEBGL_debug_renderer_info");
    this.isSlow = /swiftshader|llvmpipe|software/i.test(gl.getParameter(driver?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, 3, gl.SHORT, false, 0, 0);
    gl.enable(gl.DEPTH_TEST);
    this.uploaded = this.drawn = null;
    this.redraw();
  }

  home() {
    Object.assign(this, { yaw: null, tilt: 0.6, distanceM: 110, offsetM: null });
  }

  focus(box) {
    this.offsetM = minus(box.centre_m, this.boatM);
    this.distanceM = 6 + 2.5 * Math.max(...box.size_m);
  }

  // Its rows are right, down and ahead. At first it looks over the boat's stern.
  get turn() {
    const heading = column(state.instant.world_from_body ?? [[1], [0]], 0);
    this.yaw ??= Math.atan2(heading[1], heading[0]);
    this.offsetM ??= [25 * Math.cos(this.yaw), 25 * Math.sin(this.yaw), 0];
    const [c, s, level, steep] = [Math.cos(this.yaw), Math.sin(this.yaw), Math.cos(this.tilt), Math.sin(this.tilt)];
    return [[s, -c, 0], [-steep * c, -steep * s, -level], [level * c, level * s, -steep]];
  }

  get boatM() {
    return boatM() ?? [0, 0, 0];
  }

  get eyeM() {
    const ahead = this.turn[2];
    return add(add(this.boatM, this.offsetM), ahead, -this.distanceM);
  }

  pathMaker() {
    const [{ turn, eyeM }, [width, height]] = [this, this.size];
    const place = ([x, y, z]) => [width / 2 + (FOCAL * height * x) / z, height / 2 + (FOCAL * height * y) / z];
    return (...ends) => (clipped(...ends.map((end) => turned(turn, minus(end, eyeM))), WIDE) ?? []).map(place);
  }

  ray([x, y]) {
    const [width, height] = this.size;
    const way = [(x - width / 2) / FOCAL / height, (y - height / 2) / FOCAL / height, 1];
    return { start: this.eyeM, way: turnedBack(this.turn, way) };
  }

  pan([x, y], event) {
    if (event.shiftKey || event.buttons > 1) {
      const [[east, north], metres] = [this.turn[0], this.distanceM / FOCAL / this.size[1]];
      this.offsetM = add(this.offsetM, scaled([-x * east - y * north, y * east - x * north, 0], metres));
    } else {
      this.yaw -= x / 200;
      this.tilt = clamp(this.tilt + y / 200, 0, Math.PI / 2);
    }
  }

  zoom(times) {
    this.distanceM = clamp(this.distanceM / times, 2, 5000);
  }

  draw() {
    if (this.gl) this.#drawCloud();
    if (boatM()) drawBoat(this, RINGS_M);
    super.draw();
  }

  #drawCloud() {
    const [{ gl, turn, canvas }, eye] = [this, minus(this.eyeM, this.boatM)];
    const look = JSON.stringify([turn, eye, canvas.width, canvas.height]);
    if (this.uploaded === state.points && this.drawn === look) return;
    const points = this.isSlow ? inFront(state.points, turn, eye, canvas) : state.points;
    if (this.uploaded !== points) gl.bufferData(gl.ARRAY_BUFFER, points, gl.DYNAMIC_DRAW);
    [this.uploaded, this.drawn] = [state.points, look];
    if (this.cloud.width !== canvas.width || this.cloud.height !== canvas.height) {
      [this.cloud.width, this.cloud.height] = [canvas.width, canvas.height];
    }
    const place = (name) => gl.getUniformLocation(this.program, name);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.uniformMatrix3fv(place("turn"), false, [0, 1, 2].flatMap((index) => column(turn, index)));
    gl.uniform3fv(place("eye"), eye);
    const pointPx = (this.distanceM < 60 ? 2 : 1) * devicePixelRatio;
    gl.uniform3f(place("lens"), (2 * FOCAL * canvas.height) / canvas.width, -2 * FOCAL, pointPx);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, points.length / 3);
  }
}

// The nearest point of each pixel. With no GPU, that is far quicker than drawing those behind it too.
function inFront(points, [[ax, ay, az], [bx, by, bz], [cx, cy, cz]], eye, { width, height }) {
  const [depths, nearest] = [new Float32Array(width * height), new Int32Array(width * height)];
  const [ex, ey, ez] = scaled(eye, 1 / POINT_STEP_M);
  const taken = [];
  for (let i = 0; i < points.length; i += 3) {
    const x = points[i] - ex, y = points[i + 1] - ey, z = points[i + 2] - ez;
    const depth = cx * x + cy * y + cz * z;
    const across = width / 2 + (FOCAL * height * (ax * x + ay * y + az * z)) / depth;
    const down = height / 2 + (FOCAL * height * (bx * x + by * y + bz * z)) / depth;
    if (!(depth > 0 && across >= 0 && across < width && down >= 0 && down < height)) continue;
    const place = (down | 0) * width + (across | 0);
    if (!depths[place]) taken.push(place);
    else if (depths[place] <= depth) continue;
    depths[place] = depth;
    nearest[place] = i;
  }
  const kept = new Int16Array(3 * taken.length);
  taken.forEach((place, n) => {
    for (let axis = 0; axis < 3; axis++) kept[3 * n + axis] = points[nearest[place] + axis];
  });
  return kept;
}

// An arrowhead, and rings of range.
export function drawBoat(view, ringsM) {
  const [pose, path] = [state.instant.world_from_body, view.pathMaker()];
  const joined = (points) => points.map((point, i) => path(point, points.at(i - 1)));
  const around = (radiusM) => [...Array(48).keys()].map((i) => [radiusM * Math.cos(i / 7.64), radiusM * Math.sin(i / 7.64), 0]);
  for (const radiusM of ringsM) view.stroke(joined(around(radiusM).map((each) => add(boatM(), each))), "#ffffff24");
  view.stroke(joined([[5, 0, 0], [-4, 2, 0], [-4, -2, 0]].map((each) => add(boatM(), turned(pose, each)))), "#fff");
}
