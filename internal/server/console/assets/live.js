// The server's live state, as reported by the worker.

import { preserveNumberText, sleep } from './http.js';
import { expireSession, session } from './session.js';

// approvals is null until the first poll completes. deadlines has, by approval ID, the time at which a
// waiting agent stops waiting. pollError is the message of the last poll, if it failed.
export const liveState = { online: true, approvals: null, deadlines: {}, pollError: '', withheld: 0 };

// The last error of each startAutoRefresh loop whose last load failed.
export const loadErrors = new Map();

function setLoadError(load, error) {
  if (error) loadErrors.set(load, error);
  else loadErrors.delete(load);
  emitEvent('problem');
}

const eventBus = new EventTarget();

// subscribe calls listener for each event of the given kind, until signal aborts.
export function subscribe(kind, listener, signal) {
  eventBus.addEventListener(kind, (event) => listener(event.detail), { signal });
}

const emitEvent = (kind, detail) => eventBus.dispatchEvent(new CustomEvent(kind, { detail }));

export function connectWorker() {
  const url = (globalThis.trustedTypes ?? { createPolicy: (_, rules) => rules })
    .createPolicy('worker', { createScriptURL: () => new URL('worker.js', import.meta.url).href })
    .createScriptURL('');
  const options = { type: 'module', name: `session until ${session.expires_at}` };
  // Some mobile browsers do not support SharedWorker.
  const port = globalThis.SharedWorker ? new SharedWorker(url, options).port : new Worker(url, options);
  port.onmessage = ({ data: { signedOut, changed, ...state } }) => {
    if (signedOut) return expireSession();
    if (changed) return emitEvent('changed', changed);
    if (state.approvals) state.approvals = JSON.parse(state.approvals, preserveNumberText);
    Object.assign(liveState, state);
    emitEvent('state');
  };
  port.postMessage(session);
  addEventListener('pagehide', () => port.postMessage('disconnect'));
  addEventListener('pageshow', (event) => event.persisted && location.reload());
}

// startAutoRefresh calls load immediately, after each event that matches topics (run IDs and event
// types), and every intervalMs. To conserve the rate limit, it waits at least minIntervalMs between
// loads, and pauses while the tab is hidden. It returns a function that forces a reload.
export function startAutoRefresh(signal, load, { topics = [], intervalMs = 30_000, minIntervalMs = 1000 }) {
  let markStale, forceReload;
  signal.addEventListener('abort', () => setLoadError(load));
  subscribe('changed', (changed) => topics.some((topic) => changed === 'all' || changed.has(topic)) && markStale(), signal);
  (async () => {
    while (!signal.aborted) {
      const stale = new Promise((resolve) => (markStale = resolve));
      const reloadForced = new Promise((resolve) => (forceReload = resolve));
      let reloadDue;
      try {
        await load();
        setLoadError(load);
        reloadDue = Promise.all([sleep(minIntervalMs), Promise.race([stale, sleep(intervalMs)])]);
      } catch (error) {
        if (!signal.aborted) setLoadError(load, error);
        reloadDue = sleep(error.retryAfterMs || 3000);
      }
      await Promise.race([reloadDue, reloadForced]);
      if (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true, signal }));
    }
  })();
  return () => forceReload();
}
