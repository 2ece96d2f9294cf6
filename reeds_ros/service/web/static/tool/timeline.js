// The run from left to right: which frames are reviewed, and the selected object's keys.
import { goTo } from "./session.js";
import { listen, state, timeMs } from "./state.js";

const canvas = document.getElementById("timeline");
const count = () => state.labels.last_s - state.labels.first_s + 1;

function draw() {
  if (!state.instant) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const cell = width / count();
  const x = (ms) => (ms / 1000 - state.labels.first_s + 0.5) * cell;
  const bar = (colour, middle, wide, top, tall) => {
    pen.fillStyle = colour;
    pen.fillRect(middle - wide / 2, top, wide, tall);
  };
  const frame = (colour) => (second) => bar(colour, x(1000 * second), cell > 5 ? cell - 1 : cell + 0.5, 2, 12);
  [...Array(count()).keys()].map((i) => state.labels.first_s + i).forEach(frame("#3a4c5c"));
  state.labels.unposed_s.forEach(frame("#0e161d"));
  Object.keys(state.labels.reviews).forEach(frame("#3ecf8e"));
  state.track?.keys.forEach((key, i, keys) => {
    const [from, to] = [x(key.time_ms), x((key.leaves ? key : (keys[i + 1] ?? key)).time_ms)];
    bar("#97a7b4", (from + to) / 2, to - from, 21, 2);
    if (key.source === "person") bar("#ffe14d", from, 6, 17, 10);
    else bar("#97a7b4", from, 2, 19, 6);
  });
  bar("#fff", x(timeMs()), 2, 0, height);
}

canvas.onpointerdown = canvas.onpointermove = (event) => {
  if (event.buttons && state.instant) goTo(1000 * (state.labels.first_s + Math.floor((event.offsetX / canvas.clientWidth) * count())));
};
new ResizeObserver(draw).observe(canvas);
listen(draw);
