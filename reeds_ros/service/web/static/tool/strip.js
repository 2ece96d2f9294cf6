// One object in twelve frames at once, each in the camera that sees it largest.
import { pixelPaths } from "./camera_view.js";
import { reviewTrack } from "./edits.js";
import { boundsOf, clamp } from "./maths.js";
import { ask, picture } from "./server.js";
import { goTo } from "./session.js";
import { nameOf, say, secondsIn, state, timeMs } from "./state.js";

const COUNT = 12;
const [WIDTH, HEIGHT] = [256, 170];
const dialog = document.getElementById("strip-dialog");
let firstS, shown;

// With no first second, they are spread over its whole life.
export function showStrip(fromS = null) {
  const { keys } = (shown = state.track);
  const [startS, endS] = [Math.ceil(keys[0].time_ms / 1000), Math.floor(keys.at(-1).time_ms / 1000)];
  const step = fromS === null ? Math.max(1, (endS - startS) / (COUNT - 1)) : 1;
  firstS = fromS === null ? null : clamp(fromS, startS, Math.max(startS, endS - COUNT + 1));
  const seconds = [...Array(COUNT).keys()].map((i) => Math.round((firstS ?? startS) + i * step));
  const span = [startS, endS].map((each) => secondsIn(1000 * each)).join(" to ");
  dialog.querySelector("h2").textContent = `Object ${nameOf(state.track)}, from ${span} s`;
  document.getElementById("thumbs").replaceChildren(...seconds.filter((each) => each <= endS).map(thumb));
  dialog.showModal();
}

function thumb(second) {
  const button = Object.assign(document.createElement("button"), { value: second, title: "Go to this frame" });
  const canvas = Object.assign(button.appendChild(document.createElement("canvas")), { width: WIDTH, height: HEIGHT });
  paint(canvas.getContext("2d"), 1000 * second).catch((error) => say(error.message, true));
  return button;
}

async function paint(pen, atMs) {
  const { boxes, shots } = await ask(`instants/${atMs}`);
  const box = boxes.find(({ id }) => id === state.selected);
  const seen = state.labels.cameras.map((camera, number) => {
    const paths = box ? pixelPaths(camera, shots[number]?.camera_from_world, box) : [];
    const { left, top, right, bottom } = boundsOf(paths.flat());
    return { number, paths, size: [right - left, bottom - top], middle: [(left + right) / 2, (top + bottom) / 2] };
  });
  const [best] = seen.filter(({ size }) => size[0] > 0).sort((a, b) => b.size[0] - a.size[0]);
  if (best) {
    const scale = Math.min(8, (0.75 * WIDTH) / best.size[0], (0.55 * HEIGHT) / best.size[1]);
    const [left, top] = [best.middle[0] - WIDTH / scale / 2, best.middle[1] - (0.46 * HEIGHT) / scale];
    const window = { left, top, scale, width: WIDTH, height: HEIGHT, gain_ev: state.gainEv };
    pen.drawImage(await picture(`instants/${atMs}/cameras/${best.number}`, window), 0, 0);
    const stroke = (paths, colour) => {
      pen.beginPath();
      for (const path of paths) path.forEach(([x, y], i) => pen[i ? "lineTo" : "moveTo"](scale * (x - left), scale * (y - top)));
      Object.assign(pen, { strokeStyle: "#0008", lineWidth: 2.5 }).stroke();
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1 }).stroke();
    };
    stroke(best.paths, "#ffe14d");
    stroke((box.masks[best.number]?.polygons_px ?? []).map((each) => [...each, each[0]]), "#3ecf8e");
  }
  const what = !box ? "absent" : !best ? "in no camera" : box.key ? `key by ${box.key.author}` : "interpolated";
  pen.fillStyle = "#000a";
  pen.fillRect(0, 0, WIDTH, 17);
  Object.assign(pen, { fillStyle: "#fff", font: "12px system-ui, sans-serif" }).fillText(`${secondsIn(atMs)} s, ${what}`, 5, 13);
  pen.canvas.dataset.isPainted = "yes";
}

dialog.addEventListener("close", () => {
  const [choice, nowS] = [dialog.returnValue, Math.round(timeMs() / 1000)];
  dialog.returnValue = "";
  if (choice === "yes") reviewTrack(shown);
  else if (choice === "whole") showStrip();
  else if (choice === "earlier") showStrip((firstS ?? nowS) - COUNT);
  else if (choice === "later") showStrip(firstS === null ? nowS : firstS + COUNT);
  else if (choice) goTo(1000 * choice);
});
