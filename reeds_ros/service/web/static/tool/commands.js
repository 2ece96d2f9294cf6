// What the buttons and the keys do.
import * as edits from "./edits.js";
import { add, clamp, column, rotationOf, turnedAbout } from "./maths.js";
import { choose, element, listed } from "./panel.js";
import { ask } from "./server.js";
import { goTo, save, select, wanted } from "./session.js";
import { boatM, changed, nameOf, say, secondsIn, selectedBox, state, timeMs } from "./state.js";
import { showStrip } from "./strip.js";
import { views } from "./view.js";

const HINTS = {
  box: "click on an object's points, drag from its stern to its bow, or drag round it in a camera",
  mask: "click the mask's corners in a camera, then press Enter",
};

const onBox = (act) => (event) => {
  const box = selectedBox();
  if (box && state.track) act(box, event);
  else if (!box) say("select an object first");
};

function useTool(tool) {
  state.tool = tool;
  if (HINTS[tool]) say(HINTS[tool]);
  else element("message").hidden = true;
}

function step(seconds) {
  goTo(1000 * ((seconds > 0 ? Math.floor : Math.ceil)(wanted() / 1000) + seconds));
}

function stepObject(way) {
  const tracks = listed();
  const place = tracks.findIndex(({ id }) => id === state.selected);
  if (tracks.length) choose(tracks.at(place < 0 ? Math.min(way, 0) : (place + way) % tracks.length));
}

function stepKey(way) {
  const times = edits.keyTimes((key) => way * (key.time_ms - wanted()) > 0);
  if (times.length) goTo(times.at(Math.min(way, 0)));
}

// By a fiftieth of the box along that axis.
const nudge = (axis, way) => onBox((box, { shiftKey }) => {
  const metres = way * Math.max(0.02, box.size_m[axis] / 50);
  if (shiftKey) box.size_m = box.size_m.with(axis, Math.max(0.05, box.size_m[axis] + metres));
  else box.centre_m = add(box.centre_m, column(rotationOf(box.angles_rad), axis), metres);
  edits.keep(box, { isSoon: true });
});

const turn = (axis, way) => onBox((box, { shiftKey }) => {
  box.angles_rad = turnedAbout(box.angles_rad, shiftKey && axis === 2 ? 0 : axis, (way * Math.PI) / 180);
  edits.keep(box, { isSoon: true });
});

function setGain(ev) {
  state.gainEv = clamp(ev, -3, 6);
  views.forEach((view) => view.reload?.());
}

function open(name, then) {
  const dialog = Object.assign(element(`${name}-dialog`), { returnValue: "" });
  dialog.onclose = () => dialog.returnValue && then(dialog.returnValue, dialog.querySelector("form").elements);
  dialog.showModal();
  return dialog;
}

function reviewFrame(goesOn) {
  const second = timeMs() / 1000;
  if (!Number.isInteger(second)) return say("only whole seconds are reviewed");
  if (wanted() !== timeMs()) return; // It has not been seen yet.
  edits.review(second, second, goesOn || !state.labels.reviews[second], { thenMs: goesOn ? timeMs() + 1000 : null });
}

const ACTS = {
  "select-tool": () => useTool("select"),
  "box-tool": () => useTool("box"),
  "mask-tool": () => useTool("mask"),
  undo: () => edits.reverse("undo"),
  redo: () => edits.reverse("redo"),
  back: ({ shiftKey }) => step(shiftKey ? -10 : -1),
  forward: ({ shiftKey }) => step(shiftKey ? 10 : 1),
  fit: onBox((box, { shiftKey }) => edits.fit(box, shiftKey)),
  key: onBox((box) => edits.keep(box)),
  "drop-key": onBox(() => edits.edit({ drop_keys: [timeMs()] })),
  bridge: onBox(edits.bridge),
  start: onBox((box) => edits.keep(box, { drop_keys: edits.keyTimes((key) => key.time_ms < timeMs()) })),
  end: onBox((box) => edits.keep(box, { drop_keys: edits.keyTimes((key) => key.time_ms > timeMs()) })),
  leave: onBox(edits.leave),
  split: onBox(edits.split),
  "drop-mask": onBox(edits.dropMasks),
  strip: onBox(() => showStrip()),
  delete: onBox(({ id }) => edits.remove([id])),
  clear: () => edits.remove(state.instant.boxes.filter((box) => !box.class_name).map(({ id }) => id)),
  review: () => reviewFrame(false),
  help: () => open("help"),
  join: onBox((box) => {
    const others = state.labels.tracks.filter(({ id }) => id !== box.id);
    const named = (track) => `${nameOf(track)}, ${secondsIn(track.first_ms)} to ${secondsIn(track.last_ms)} s`;
    const dialog = open("join", (_, { other }) => other.value && edits.join(box, Number(other.value)));
    dialog.querySelector("select").replaceChildren(...others.map((track) => new Option(named(track), track.id)));
  }),
  span: () => {
    const { first_s, last_s } = state.labels;
    const { change } = state.instant;
    const dialog = open("span", (choice, { first, last }) =>
      edits.review(first_s + first.valueAsNumber, first_s + last.valueAsNumber, choice === "yes", { change }));
    for (const input of dialog.querySelectorAll("input")) {
      Object.assign(input, { max: last_s - first_s, value: Math.round(secondsIn(timeMs())) });
    }
  },
  publishing: () => {
    const { reviews, first_s, last_s } = state.labels;
    const dialog = open("publishing", () => save(() => ask("labels/publications", "POST").then(() => say("publishing has begun"))));
    const count = Object.keys(reviews).length;
    dialog.querySelector("p").textContent = `${count} of ${last_s - first_s + 1} frames are reviewed. Only their labels become truth.`;
    dialog.querySelector(".main").disabled = !count;
  },
  files: () => open("files", () => save(() => ask("labels/proposals", "POST").then(() => say("labelling has begun")))),
};

const KEYS = {
  arrowleft: ACTS.back, arrowright: ACTS.forward,
  ",": () => goTo(wanted() - 100), ".": () => goTo(wanted() + 100),
  arrowup: () => stepObject(-1), arrowdown: () => stepObject(1),
  "[": onBox(() => stepKey(-1)), "]": onBox(() => stepKey(1)),
  b: ACTS["box-tool"], m: ACTS["mask-tool"], f: ACTS.fit, k: ACTS.key, g: ACTS.bridge, l: ACTS.leave, o: ACTS.strip,
  w: nudge(0, 1), s: nudge(0, -1), a: nudge(1, 1), d: nudge(1, -1), r: nudge(2, 1), v: nudge(2, -1),
  q: turn(2, 1), e: turn(2, -1), z: turn(1, -1), x: turn(1, 1),
  n: () => boatM() && edits.create(edits.boxOn(add(boatM(), views[0].offsetM.with(2, 0)), boatM()[2])),
  c: () => element("class").focus(),
  i: onBox((box) => views.forEach((view) => view.focus(box))),
  0: () => views.forEach((view) => view.home()),
  "-": () => setGain(state.gainEv - 0.5), "+": () => setGain(state.gainEv + 0.5), "=": () => setGain(state.gainEv + 0.5),
  "?": ACTS.help,
  " ": () => (document.querySelector("figure.large") ?? document.querySelector("figure:hover"))?.classList.toggle("large"),
  delete: (event) => ACTS[event.shiftKey ? "delete" : "drop-key"](event),
  backspace: (event) => (state.tool === "mask" ? views.forEach((view) => view.corners?.pop()) : KEYS.delete(event)),
  escape: () => (state.tool === "select" ? select(null) : useTool("select")),
  enter: (event) => {
    if (state.tool === "mask") views.forEach((view) => view.closeMask?.(event.shiftKey));
    else if (!event.repeat) reviewFrame(true);
  },
};

function actFor(event) {
  const key = event.key.toLowerCase();
  if (document.querySelector("dialog[open]") || state.isDragging) return null;
  if (event.target.matches("select, input[type=number]")) {
    return ["escape", "enter"].includes(key) ? () => event.target.blur() : null;
  }
  if (event.target.matches("button, a, input") && ["enter", " "].includes(key)) return null;
  if (event.getModifierState("AltGraph")) return KEYS[key];
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? ACTS.redo : ACTS.undo, y: ACTS.redo }[key];
  return event.altKey ? null : KEYS[key];
}

addEventListener("keydown", (event) => {
  const act = state.instant && actFor(event);
  if (!act) return;
  event.preventDefault();
  act(event);
  changed();
});

// What the mouse has used gives the keys back.
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button || button.closest("dialog") || !state.instant) return;
  if (event.detail) button.blur();
  ACTS[button.dataset.act]?.(event);
  changed();
});
let lastInput;
for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (lastInput = kind), true);
element("class").addEventListener("change", ({ target }) => lastInput === "pointerdown" && target.blur());

element("gain").oninput = ({ target }) => setGain(target.valueAsNumber);
element("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = "";
  element("files-dialog").close("");
  save(async () => {
    const saved = await ask(`labels/file?name=${encodeURIComponent(file.name)}`, "PUT", file);
    say([`imported ${Object.keys(saved.versions).length} objects`, ...saved.notes].join(". "));
    return saved;
  });
};
