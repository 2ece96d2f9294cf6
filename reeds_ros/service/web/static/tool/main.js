// Builds the views, shows the first frame, and then follows what others do.
import { CameraView } from "./camera_view.js";
import "./commands.js";
import { DetailView, FRONT, SIDE, TOP } from "./detail_view.js";
import { element } from "./panel.js";
import { RadarView } from "./radar_view.js";
import { ask } from "./server.js";
import { goTo, refresh } from "./session.js";
import { say, state } from "./state.js";
import "./timeline.js";
import { WorldView } from "./world_view.js";

const POLL_MS = 2000;

function jobText({ kind, state: phase, truth, error }, isSaved) {
  const what = kind === "publish" ? "Publishing" : "Automatic labelling";
  if (phase === "failed") return `${what} failed: ${error ?? "ask an admin"}`;
  if (phase !== "done") return `${what} is ${phase}…`;
  return kind === "publish" ? `Published as truth ${truth}${isSaved ? "" : ", and changed since"}` : "";
}

async function follow() {
  const status = document.hidden ? null : await ask("labels/status").catch(() => null);
  if (status) {
    const texts = status.jobs.map((job) => jobText(job, status.is_saved_in_run));
    element("jobs").title = element("jobs").textContent = texts.filter(Boolean).join(" · ");
    if (status.change !== state.labels.change) refresh();
  }
  setTimeout(follow, POLL_MS);
}

try {
  state.labels = await ask("labels");
  const { cameras, radars, classes, first_s, last_s } = state.labels;
  if (last_s < first_s) throw new Error("this run is too short: labels are made on whole seconds");
  const [pictures, count] = [element("pictures"), cameras.length + !!radars];
  pictures.style.setProperty("--columns", count > 3 ? Math.ceil(count / 2) : Math.max(count, 1));
  new WorldView(element("world"));
  for (const [id, axes] of Object.entries({ top: TOP, side: SIDE, front: FRONT })) new DetailView(element(id), axes);
  cameras.forEach((_, number) => new CameraView(pictures, number));
  if (radars) new RadarView(pictures).figure.id = "radar";
  const [seconds, id] = location.hash.slice(1).split("/").map(Number);
  Object.assign(state, { selected: id || null, newClass: Object.keys(classes)[1] });
  goTo(1000 * (first_s + (seconds || 0)));
  follow();
} catch (error) {
  say(error.message, true);
}
