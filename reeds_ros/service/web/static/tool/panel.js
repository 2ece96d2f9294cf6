// The selected object's fields, the list of objects, and the state of the buttons.
import { edit, keep } from "./edits.js";
import { ask } from "./server.js";
import { goTo, select, wanted } from "./session.js";
import { changed, colourOf, listen, nameOf, say, secondsIn, selectedBox, state, timeMs } from "./state.js";

export const element = (id) => document.getElementById(id);
const numbers = [...element("numbers").querySelectorAll("input")];
const BASES = { ais: "AIS alone", lidar: "the lidar alone", "ais+lidar": "AIS and the lidar" };
const DEGREES = 180 / Math.PI;
const drawn = {};

// Runs `draw` only when what it depends on has changed, so that focus and scrolling stay.
function when(name, depends, draw) {
  const now = JSON.stringify(depends);
  if (drawn[name] !== now) draw();
  drawn[name] = now;
}

function setValue(input, value) {
  if (document.activeElement !== input) input.value = value;
}

export function listed() {
  const here = new Set([state.selected, ...state.instant.boxes.map(({ id }) => id)]);
  return state.labels.tracks.filter(({ id }) => element("all").checked || here.has(id));
}

export function choose({ id, first_ms, last_ms }) {
  select(id);
  if (timeMs() < first_ms || timeMs() > last_ms) goTo(1000 * Math.ceil(first_ms / 1000));
}

function drawList() {
  element("list").replaceChildren(
    ...listed().map((track) => {
      const item = document.createElement("li");
      const button = item.appendChild(document.createElement("button"));
      button.textContent = nameOf(track) + (track.reviewed_by ? " ✓" : "");
      button.style.setProperty("--colour", colourOf(track));
      button.setAttribute("aria-current", track.id === state.selected);
      button.onclick = () => choose(track);
      return item;
    }),
  );
  element("list").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function factsOf({ isGhost, key, deviation_m }) {
  const by = key?.source && `Key by ${key.author}${key.source === "program" ? " (a program)" : ""}`;
  const reviewer = state.track?.reviewed_by ?? state.labels.reviews[timeMs() / 1000];
  if (isGhost) return "It is not in this frame. Drag its dashed box, or press K, to bring it here.";
  return [
    `${by || "Interpolated"}${key?.basis ? `, from ${BASES[key.basis]}` : ""}${deviation_m ? `, ±${deviation_m.toFixed(1)} m` : ""}.`,
    reviewer ? `Reviewed by ${reviewer}.` : "Not reviewed.",
  ].join(" ");
}

let asking;
function drawVisibility(box) {
  clearTimeout(asking);
  element("visibility").textContent = "\u00a0";
  const own = (asking = setTimeout(async () => {
    if (wanted() !== timeMs()) return;
    const seen = await ask(`instants/${timeMs()}/sightings?track=${box.id}`).catch(() => null);
    if (own !== asking || !seen || box.isGhost) return;
    const shares = seen.map((each) => `${Math.round(100 * each.visibility)}\u00a0% in ${each.camera}`);
    element("visibility").textContent = shares.length ? `Visible: ${shares.join(", ")}.` : "No camera has it in view.";
  }, 400));
}

function drawObject(box) {
  element("object-name").textContent = box ? `Object ${box.id}` : "For the next box";
  element("details").hidden = !box;
  element("class").value = (box ? box.class_name : state.newClass) ?? "";
  if (!box) return;
  const values = [...box.size_m.map((side) => side.toFixed(2)), ...box.angles_rad.map((rad) => Math.round(10 * rad * DEGREES) / 10)];
  numbers.forEach((input, i) => setValue(input, values[i]));
  element("facts").textContent = factsOf(box);
  element("drop-key").disabled = !box.key;
  element("drop-mask").disabled = !box.masks.some((mask) => mask?.is_key);
  element("split").disabled = element("leave").disabled = !!box.isGhost;
  element("leave").setAttribute("aria-pressed", !!box.key?.leaves);
  when("visibility", [box.id, timeMs(), state.instant.change], () => drawVisibility(box));
}

listen(() => {
  const { classes, reviews } = state.labels;
  when("classes", Object.keys(classes), () => {
    const options = Object.keys(classes).map((name) => new Option(name.replaceAll("_", " "), name));
    element("class").replaceChildren(new Option("(none: a proposal)", ""), ...options);
  });
  drawObject(selectedBox());
  when("list", [state.selected, listed()], drawList);
  for (const tool of ["select", "box", "mask"]) element(`${tool}-tool`).setAttribute("aria-pressed", state.tool === tool);
  const reviewer = reviews[timeMs() / 1000];
  element("review").textContent = reviewer ? `Reviewed by ${reviewer}` : "Mark frame reviewed";
  element("review").setAttribute("aria-pressed", !!reviewer);
  element("review").disabled = timeMs() % 1000 !== 0;
  element("clear").hidden = state.instant.boxes.every((box) => box.class_name);
  setValue(element("time"), secondsIn(timeMs()));
  element("gain").value = state.gainEv;
});

element("class").onchange = ({ target }) => {
  const [box, class_name] = [selectedBox(), target.value || null];
  state.newClass = class_name;
  if (!box) return;
  box.class_name = class_name;
  edit({ class_name });
};

numbers.forEach((input, i) => {
  input.onchange = () => {
    const [box, isSize] = [selectedBox(), i < 3];
    if (!box || !input.reportValidity()) return;
    // A number field would drop a decimal comma, and make 125 of 12,5.
    const value = Number(input.value.replace(",", "."));
    if (isSize && value < 0.01) say("a side must be at least 0.01 m", true);
    else if (isSize) edit({ size_m: (box.size_m = box.size_m.with(i, value)) });
    else keep(Object.assign(box, { angles_rad: box.angles_rad.with(i - 3, value / DEGREES) }));
  };
});

element("all").onchange = changed;
element("time").onchange = ({ target }) => goTo(1000 * (state.labels.first_s + (target.valueAsNumber || 0)));
