// Sorts the boards, and keeps a page up to date. Every page also works without this.
"use strict";

const POLL_MS = 2000;
const sorted = new Map(); // by table: its column and its direction

function heads(table) {
  return [...table.tHead.rows[table.tHead.rows.length - 1].cells];
}

function sort(table, column, direction) {
  sorted.set(table.id, [column, direction]);
  heads(table).forEach((head, index) => {
    if (index === column) head.setAttribute("aria-sort", direction);
    else head.removeAttribute("aria-sort");
  });
  const isText = heads(table)[column].classList.contains("left");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const key = row.cells[column].dataset.key;
    return [isText ? key : parseFloat(key), row];
  });
  const sign = direction === "ascending" ? 1 : -1;
  // What has no figure comes last, either way.
  keyed.sort(([a], [b]) =>
    isText ? sign * a.localeCompare(b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0);
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("th button");
  if (!button) return;
  const head = button.parentElement;
  const next = { ascending: "descending", descending: "ascending" }[head.getAttribute("aria-sort")];
  sort(head.closest("table"), head.cellIndex, next || button.dataset.first);
});

document.addEventListener("change", ({ target: { form } }) => {
  if (!form?.dataset.mostMb) return;
  const inputs = [...form.querySelectorAll("[type=file]")];
  const bytes = inputs.flatMap((input) => [...input.files]).reduce((sum, file) => sum + file.size, 0);
  const isOver = bytes > form.dataset.mostMb * 1e6;
  inputs[0].setCustomValidity(isOver ? `An upload may have at most ${form.dataset.mostMb} MB.` : "");
});

// The reader keeps the order, the place, the focus and what they had opened.
function replace(old, fresh) {
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const focusable = "a, button, summary, [tabindex]";
  const focused = document.activeElement;
  const place = all(old, focusable).indexOf(focused);
  const scrolls = all(old, ".scroll").map((each) => [each.scrollLeft, each.scrollTop]);
  const opened = all(old, "details").map((each) => [each.id, each.open]);
  old.replaceWith(fresh);
  for (const [id, order] of sorted) {
    const table = document.getElementById(id) || fresh.querySelector(".board");
    if (table) sort(table, ...order);
  }
  for (const [id, isOpen] of opened) document.getElementById(id)?.toggleAttribute("open", isOpen);
  all(fresh, ".scroll").forEach((each, index) => each.scrollTo(...(scrolls[index] || [0, 0])));
  if (place >= 0) {
    const same = focused.id ? document.getElementById(focused.id) : all(fresh, focusable)[place];
    same?.focus({ preventScroll: true });
  }
}

async function follow(changes, shown) {
  try {
    const ask = (url) => fetch(url, { signal: AbortSignal.timeout(30000) });
    const now = document.hidden ? changes : await (await ask("/api/changes")).text();
    if (now !== changes) {
      const page = new DOMParser().parseFromString(await (await ask(location.href)).text(), "text/html");
      const fresh = page.querySelector("main[data-changes]");
      if (fresh) {
        const html = fresh.innerHTML;
        if (html !== shown) replace(document.querySelector("main"), fresh);
        [changes, shown] = [fresh.dataset.changes, html];
      }
    }
  } catch {
    // The server is away. The next try may find it again.
  }
  setTimeout(follow, POLL_MS, changes, shown);
}

const main = document.querySelector("main[data-changes]");
if (main) setTimeout(follow, POLL_MS, main.dataset.changes, main.innerHTML);
