// What is shown, and who wants to hear of a change in it.
import { add, column, minus } from "./maths.js";

export const POINT_STEP_M = 0.02;

// Yellow is for what is selected, and pink for proposals.
const HUES = [185, 125, 20, 265, 0, 160, 215, 90];

export const state = {
  labels: null, // the run's cameras, classes, objects and reviews
  instant: null,
  points: new Int16Array(), // in steps from the boat
  selected: null, // an id
  track: null, // the selected one, with its keys
  ghost: null, // where that would be, in a frame that lacks it
  versions: new Map(), // by id, of what is shown
  tool: "select",
  newClass: null,
  gainEv: 0,
  isDragging: false,
  isBoxAwaited: false, // after a fit or an undo, until its outcome is shown
};

const listeners = [];
export const listen = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());

export const timeMs = () => state.instant.time_ms;
export const boatM = () => state.instant.world_from_body && column(state.instant.world_from_body, 3);
export const secondsIn = (ms) => Math.round(ms - 1000 * state.labels.first_s) / 1000;
export const boxes = () => [...state.instant.boxes, ...(state.ghost ? [state.ghost] : [])];
export const selectedBox = () => boxes().find((box) => box.id === state.selected);
export const nameOf = (track) => `${track.id} ${track.class_name?.replaceAll("_", " ") ?? "proposal"}`;

export function colourOf({ class_name }) {
  const place = Object.keys(state.labels.classes).indexOf(class_name);
  return place < 0 ? "#ff7ad9" : `hsl(${HUES[place % HUES.length]} 95% 68%)`;
}

// It goes on as it went between its two nearest keys, for a few seconds.
export function ghostOf(track, atMs) {
  const byNearness = (a, b) => Math.abs(a.time_ms - atMs) - Math.abs(b.time_ms - atMs);
  const [near, far] = track.keys.toSorted(byNearness);
  const goesOn = far && Math.abs(atMs - near.time_ms) <= 10000 && (atMs - near.time_ms) * (near.time_ms - far.time_ms) > 0;
  const share = goesOn ? (atMs - near.time_ms) / (near.time_ms - far.time_ms) : 0;
  const centre_m = add(near.centre_m, minus(near.centre_m, (far ?? near).centre_m), share);
  const { id, class_name, size_m } = track;
  return { id, class_name, size_m, centre_m, angles_rad: near.angles_rad, masks: [], isGhost: true };
}

// Those within a square about a place in the world, or all.
export function eachPoint(visit, aboutM = [0, 0, 0], reachM = Infinity) {
  const boat = boatM() ?? [0, 0, 0];
  const about = minus(aboutM, boat).map((metres) => metres / POINT_STEP_M);
  visitNear(state.points, visit, ...boat, about[0], about[1], reachM / POINT_STEP_M);
}

function visitNear(points, visit, x, y, z, east, north, reach) {
  for (let i = 0; i < points.length; i += 3) {
    if (Math.abs(points[i] - east) > reach || Math.abs(points[i + 1] - north) > reach) continue;
    visit(x + POINT_STEP_M * points[i], y + POINT_STEP_M * points[i + 1], z + POINT_STEP_M * points[i + 2]);
  }
}

let hiding;
export function say(text, isError = false) {
  const message = document.getElementById("message");
  Object.assign(message, { textContent: text[0].toUpperCase() + text.slice(1), hidden: false });
  message.classList.toggle("error", isError);
  clearTimeout(hiding);
  hiding = setTimeout(() => (message.hidden = true), 3000 + 50 * text.length);
}
