// HTTP requests to Sentinel, shared by the page and its worker.

// A reverse proxy may serve Sentinel under a path prefix.
const root = new URL('../../', import.meta.url);

export class RequestError extends Error {
  // status is 0 if no response was received.
  constructor(message, status = 0, retryAfterMs = 0) {
    super(message);
    Object.assign(this, { status, retryAfterMs });
  }
}

// A request fails if no part of its response arrives for timeoutMs.
const timeoutMs = 10_000;

// sendRequest returns a successful response, or throws a RequestError. Unless isStream is set, the
// body has been received completely.
export async function sendRequest(path, { proof, token, method, body, signal, isStream }) {
  const headers = token ? { Authorization: `Bearer ${token}` } : { 'X-Sentinel-Proof': proof ?? '' };
  if (body) headers['Content-Type'] = 'application/json';
  const timeout = createIdleTimeout(timeoutMs);
  let response;
  try {
    const signals = signal ? [signal, timeout.signal] : [timeout.signal];
    response = await fetch(new URL(path, root), { method, headers, body: JSON.stringify(body), signal: AbortSignal.any(signals), cache: 'no-store' });
    if (!isStream || !response.ok) await response.clone().body?.pipeTo(new WritableStream({ write: timeout.restart }));
  } catch {
    if (!timeout.signal.aborted) throw new RequestError('Sentinel cannot be reached.');
    throw new RequestError(`Sentinel did not respond within ${timeoutMs / 1000} s.${method ? ' The request may still take effect.' : ''}`);
  } finally {
    timeout.cancel();
  }
  if (response.ok) return response;
  const { detail = `Sentinel responded with status ${response.status}.` } = await response.json().catch(() => ({}));
  throw new RequestError(detail, response.status, 1000 * response.headers.get('Retry-After') || 0);
}

// createIdleTimeout returns a signal that aborts delayMs after the last call of restart.
export function createIdleTimeout(delayMs) {
  const controller = new AbortController();
  let timer;
  const cancel = () => clearTimeout(timer);
  const restart = () => {
    cancel();
    timer = setTimeout(() => controller.abort(), delayMs);
  };
  restart();
  return { signal: controller.signal, restart, cancel };
}

// appendQuery appends the non-empty params to path as a query string.
export function appendQuery(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

// preserveNumberText is a JSON.parse reviver that keeps a number's source text. The approver must see
// the exact number that the tool receives, not the nearest double.
export const preserveNumberText = (_, value, { source }) => (typeof value === 'number' && String(value) !== source ? JSON.rawJSON(source) : value);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
