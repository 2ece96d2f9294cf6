// The changes that a person can make. Each shows at once, and is saved in its turn.
import { add, minus, scaled } from "./maths.js";
import { ask, askOnce } from "./server.js";
import { goTo, refresh, save, saveSoon } from "./session.js";
import { changed, say, selectedBox, state, timeMs } from "./state.js";

const USUAL_SIZE_M = [8, 3, 2];

const version = (id) => state.versions.get(id);
const patch = (id, edit) => ask(`labels/tracks/${id}`, "PATCH", { ...edit, version: version(id) });

function keyOf({ centre_m, angles_rad, key }, time_ms = timeMs()) {
  return { time_ms, centre_m, angles_rad, leaves: key?.leaves ?? false };
}

export function edit(fields) {
  const id = state.selected;
  save(() => patch(id, fields));
}

// The box as it is now becomes a key.
export function keep(box, { isSoon = false, ...more } = {}) {
  if (state.isBoxAwaited) {
    say("the box was still being fitted or restored; do that again", true);
    return refresh();
  }
  const fields = { size_m: box.size_m, put_keys: [keyOf(box)], ...more };
  changed();
  (isSoon ? saveSoon : save)(() => patch(box.id, fields));
}

export const usualSize = () => state.labels.classes[state.newClass]?.size_m ?? USUAL_SIZE_M;

export function create(rough, { fits = false } = {}) {
  const [atMs, class_name] = [timeMs(), state.newClass];
  state.tool = "select";
  document.getElementById("message").hidden = true;
  save(async () => {
    const box = fits ? await fitted(rough, atMs, false).catch(() => rough) : rough;
    const saved = await askOnce("labels/tracks", "POST", { class_name, size_m: box.size_m, put_keys: [keyOf(box, atMs)] });
    state.selected = Number(Object.keys(saved.versions)[0]);
    return saved;
  });
}

function fitted({ centre_m, size_m, angles_rad }, atMs, keeps_size) {
  return ask(`instants/${atMs}/fit`, "POST", { centre_m, size_m, angles_rad, keeps_size });
}

// A size holds for all frames, so one frame's points set it only on request, or for a new object.
export function fit(box, resizes) {
  const [atMs, keepsSize] = [timeMs(), !resizes && (box.isGhost || state.track?.keys.length !== 1)];
  state.isBoxAwaited = true;
  save(async () => {
    const found = await fitted(box, atMs, keepsSize);
    say(`fitted to ${found.points} points`);
    return patch(box.id, { size_m: found.size_m, put_keys: [keyOf({ ...found, key: box.key }, atMs)] });
  });
}

export const keyTimes = (wanted) => state.track.keys.filter(wanted).map((key) => key.time_ms);

export function bridge(box) {
  const fromMs = keyTimes((key) => key.source === "person" && key.time_ms < timeMs()).at(-1);
  if (!fromMs) return say("first correct an earlier frame; the program's keys between the two are then dropped", true);
  keep(box, { drop_keys: keyTimes((key) => key.time_ms > fromMs && key.time_ms < timeMs()) });
}

export function leave(box) {
  box.key = { ...box.key, leaves: !box.key?.leaves };
  keep(box);
}

export function remove(ids) {
  save(() => ask("labels/deletions", "POST", { versions: Object.fromEntries(ids.map((id) => [id, version(id)])) }));
}

export function split({ id }) {
  const time_ms = timeMs();
  save(() => ask(`labels/tracks/${id}/split`, "POST", { version: version(id), time_ms }));
}

export function join({ id }, other) {
  save(() => ask(`labels/tracks/${id}/join`, "POST", { version: version(id), other, other_version: version(other) }));
}

export function putMask(camera, polygons_px) {
  selectedBox().masks[camera] = { is_key: true, polygons_px };
  changed();
  edit({ put_masks: [{ camera: state.labels.cameras[camera].topic, time_ms: timeMs(), polygons_px }] });
}

export function dropMasks(box) {
  const own = state.labels.cameras.filter((_, number) => box.masks[number]?.is_key);
  edit({ drop_masks: own.map(({ topic }) => ({ camera: topic, time_ms: timeMs() })) });
}

export function reviewTrack({ id, version }) {
  save(() => ask(`labels/tracks/${id}`, "PATCH", { reviewed: true, version }));
}

// `change` is that of the labels which were looked at.
export function review(first_s, last_s, reviewed, { thenMs = null, change = state.instant.change } = {}) {
  save(async () => {
    await ask("labels/reviews", "PUT", { first_s, last_s, reviewed, change });
    if (thenMs) goTo(thenMs);
  });
}

export function reverse(way) {
  state.isBoxAwaited = true;
  save(async () => {
    const saved = await askOnce(`labels/history/${way}`, "POST");
    const ids = Object.keys(saved.versions).map(Number);
    if (ids.length === 1) state.selected = ids[0];
    say(`${way === "undo" ? "undid" : "redid"} a change to ${ids.length === 1 ? `object ${ids[0]}` : `${ids.length} objects`}`);
    return saved;
  });
}

// From stern to bow on the water, with the class's proportions.
export function boxAlong(stern, bow) {
  const [along, usual] = [minus(bow, stern), usualSize()];
  const size_m = scaled(usual, Math.max(0.2, Math.hypot(along[0], along[1])) / usual[0]).map((side) => Math.max(side, 0.05));
  const centre_m = add(add(stern, along, 0.5), [0, 0, size_m[2] / 2]);
  return { centre_m, size_m, angles_rad: [0, 0, Math.atan2(along[1], along[0])], class_name: state.newClass };
}

export function boxOn(point, waterM) {
  const size_m = usualSize();
  const bottomM = point[2] > waterM + size_m[2] ? point[2] - size_m[2] / 2 : Math.min(waterM, point[2]);
  return { centre_m: [point[0], point[1], bottomM + size_m[2] / 2], size_m, angles_rad: [0, 0, 0] };
}
