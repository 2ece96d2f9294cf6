// Loads frames and saves changes, one after another, so that each change is made on what was shown.
import { clamp } from "./maths.js";
import { Refusal, ask, request } from "./server.js";
import { changed, ghostOf, say, secondsIn, state } from "./state.js";

const MOST_WAITING = 100;
const RETRY_MS = 2000;
const DRAWN_MS = 150;
const saved = document.getElementById("saved");

export const sources = []; // views whose load(instant) gives a function that shows what came
const waiting = [];
let wantedMs;
let isStale = false;
let isWorking = false;
let deferred = null;
let ahead = null;

export const wanted = () => wantedMs;

export function goTo(ms) {
  flush();
  wantedMs = clamp(Math.round(ms), 1000 * state.labels.first_s, 1000 * state.labels.last_s);
  work();
}

export function refresh() {
  isStale = true;
  work();
}

export function select(id) {
  if (id === state.selected) return;
  flush();
  Object.assign(state, { selected: id, track: null, ghost: null });
  changed();
  refresh();
}

// `change` is called in its turn, when the versions that earlier ones made are known.
export function save(change) {
  flush();
  if (waiting.length >= MOST_WAITING) return say("too many changes are waiting; this one was not kept", true);
  waiting.push(change);
  work();
}

// For a key that is held down: only the last change is saved.
export function saveSoon(change) {
  clearTimeout(deferred?.timer);
  deferred = { change, timer: setTimeout(flush, 500) };
  document.body.dataset.busy = "yes";
  saved.textContent = "Saving…";
}

function flush() {
  if (!deferred) return;
  const { change, timer } = deferred;
  deferred = null;
  clearTimeout(timer);
  save(change);
}

const isHeld = () => state.isDragging || deferred || waiting.length;

export async function work() {
  if (isWorking) return;
  isWorking = true;
  document.body.dataset.busy = "yes";
  while (waiting.length || (!isHeld() && (isStale || wantedMs !== state.instant?.time_ms))) {
    try {
      await (waiting.length ? saveNext() : load());
      saved.classList.remove("failing");
    } catch (error) {
      if (error instanceof Refusal) {
        say(error.message, true);
        [isStale, wantedMs] = [false, state.instant?.time_ms];
      } else {
        console.error(error);
        saved.textContent = waiting.length ? "Not saved: no answer. Trying again…" : "No answer. Trying again…";
        saved.classList.add("failing");
        await new Promise((done) => setTimeout(done, RETRY_MS));
      }
    }
  }
  isWorking = false;
  if (deferred) return;
  saved.textContent = "Saved";
  document.body.dataset.busy = "no";
}

async function saveNext() {
  saved.textContent = "Saving…";
  try {
    const { versions = {} } = (await waiting[0]()) ?? {};
    for (const [id, version] of Object.entries(versions)) state.versions.set(Number(id), version);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // Those behind it were made on a box that never came to be.
    const lost = waiting.splice(1).length;
    say(error.message + (lost ? `. Nor were the ${lost} steps after it` : ""), true);
  }
  waiting.shift();
  isStale = true;
}

async function load() {
  const [atMs, id] = [wantedMs, state.selected];
  const isNew = atMs !== state.instant?.time_ms;
  const isAhead = isNew && !isStale && ahead?.atMs === atMs && ahead.change === state.labels.change;
  isStale = false;
  try {
    const asked = isAhead ? ahead.asked : ask(`instants/${atMs}`);
    const [instant, [points, ...shows]] = await Promise.all([asked, isNew ? sensed(atMs, asked) : [state.points]]);
    const labels = instant.change === state.labels.change ? state.labels : await ask("labels");
    const listed = labels.tracks.find((each) => each.id === id);
    const isKnown = state.track?.id === id && state.track.version === listed?.version;
    const track = listed && (isKnown ? state.track : await ask(`labels/tracks/${id}`));
    if (isHeld() || id !== state.selected) return (isStale = true);
    const nextMs = atMs + clamp(atMs - (state.instant?.time_ms ?? 0), -1000, 1000);
    shows.forEach((show) => show());
    show({ instant, points, labels, track: track ?? null });
    if (isNew) setTimeout(fetchAhead, DRAWN_MS, nextMs);
  } catch (error) {
    isStale = true;
    throw error;
  }
}

function sensed(atMs, instant) {
  const early = ahead?.atMs === atMs && ahead.sensed;
  const anew = () => Promise.all([loadPoints(atMs), ...sources.map((view) => view.load(atMs, instant))]);
  ahead = null;
  return early ? early.catch(anew) : anew();
}

// The likely next frame is fetched while this one is looked at.
function fetchAhead(atMs) {
  if (isWorking || ahead || atMs < 1000 * state.labels.first_s || atMs > 1000 * state.labels.last_s) return;
  const asked = ask(`instants/${atMs}`);
  ahead = { atMs, asked, change: state.labels.change, sensed: sensed(atMs, asked) };
  Promise.allSettled([asked, ahead.sensed]);
}

function show(loaded) {
  const { instant, labels, track } = Object.assign(state, loaded, { isBoxAwaited: false });
  const isAbsent = track && !instant.boxes.some((box) => box.id === track.id);
  state.ghost = isAbsent ? ghostOf(track, instant.time_ms) : null;
  state.selected = track?.id ?? null;
  // If two of these differ, that which is drawn comes last.
  const all = [...labels.tracks, ...(track ? [track] : []), ...instant.boxes];
  state.versions = new Map(all.map((each) => [each.id, each.version]));
  if (!instant.world_from_body) say("the boat has no true pose here, so this frame cannot be labelled");
  history.replaceState(null, "", `#${secondsIn(instant.time_ms)}${track ? `/${track.id}` : ""}`);
  changed();
}

async function loadPoints(atMs) {
  if (!state.labels.lidars) return new Int16Array();
  try {
    return new Int16Array(await (await request(`instants/${atMs}/points`)).arrayBuffer());
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.status !== 404) say(error.message, true);
    return new Int16Array();
  }
}

addEventListener("beforeunload", (event) => {
  flush();
  if (waiting.length) event.preventDefault();
});
