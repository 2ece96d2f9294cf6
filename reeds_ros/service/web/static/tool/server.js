// Requests about this run.
const { run, token } = document.body.dataset;
const PATIENCE_MS = 120000;

export class Refusal extends Error {}

export async function request(path, method = "GET", body = undefined) {
  const isFile = body instanceof File;
  const response = await fetch(`/api/runs/${run}/${path}`, {
    method,
    body: isFile ? body : JSON.stringify(body),
    headers: { "X-Form-Token": token, "Content-Type": "application/json" },
    signal: AbortSignal.timeout(isFile ? 10 * PATIENCE_MS : PATIENCE_MS),
  });
  if (response.ok) return response;
  if (response.status > 500) throw new Error(response.statusText);
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Refusal(detail || `the server answered ${response.status}`), { status: response.status });
}

// For what must not be done twice: with no answer, it may have been done.
export function askOnce(...what) {
  return ask(...what).catch((error) => {
    throw error instanceof Refusal ? error : new Refusal("there was no answer, so see whether that step was made");
  });
}

export async function ask(...what) {
  const response = await request(...what);
  return response.status === 204 ? {} : response.json();
}

// `window` has left, top, scale, width and height.
export async function picture(path, window) {
  return createImageBitmap(await (await request(`${path}?${new URLSearchParams(window)}`)).blob());
}
