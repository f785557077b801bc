// A worker that reads Sentinel's events for all of a browser's tabs, so that they share one connection
// and one poll loop. Browsers also do not throttle a worker's timers while its tabs are hidden, which
// is when most approvals are requested.

import { createIdleTimeout, preserveNumberText, sendRequest, sleep } from './http.js';

const heartbeatIntervalMs = 2000; // store.ApproverHeartbeatInterval
const minPollIntervalMs = 500;
const reconnectMs = 3000;
const streamIdleTimeoutMs = 40_000; // more than two of the server's keep-alive intervals
// Above this event rate, the worker closes the stream and reloads pages periodically instead.
const maxEventsPerSecond = 500;
// The maximum number of IDs in a URL, so that the request line fits the 8 KiB limit of proxies.
const maxIDsInURL = 500;

const tabs = new Set();
const state = {}; // sent to each new tab: see liveState
let session;

function broadcast(updates) {
  for (const tab of tabs) tab.postMessage(updates);
}

function updateState(key, value) {
  if (state[key] !== value) broadcast({ [key]: (state[key] = value) });
}

// runJob runs job. After a failure, it sleeps for the response's Retry-After delay.
async function runJob(job) {
  try {
    await job();
  } catch (error) {
    if (error.status === 401) {
      broadcast({ signedOut: true });
      close();
    }
    if (job !== readEventStream) updateState('pollError', error.message);
    // A 503 means that the subscriber limit is reached. runEventStreamLoop still refreshes the pages.
    updateState('online', job === readEventStream && error.status === 503);
    await sleep(error.retryAfterMs);
  }
}

let requestPoll = () => {};
let catalogueStale = true;

let pendingApprovals; // a Map by approval ID

// pollApprovals also sends the approver heartbeat, which makes calls wait for approval.
async function pollApprovals() {
  const knownIDs = [...(pendingApprovals?.keys() ?? [])];
  const response = await sendRequest(`approvals?watch=true&have=${knownIDs.slice(0, maxIDsInURL)}`, session);
  const { open, approvals, wait_ms: waitMs = {} } = JSON.parse(await response.text(), preserveNumberText);
  updateState('deadlines', Object.fromEntries(Object.entries(waitMs).map(([id, remainingMs]) => [id, Date.now() + remainingMs])));
  updateState('pollError', '');
  if (pendingApprovals && open.join() === knownIDs.join()) return;
  requestPoll(); // a call records its wait shortly after it opens its approval
  const updates = new Map(approvals.map((approval) => [approval.id, approval]));
  pendingApprovals = new Map(open.map((id) => [id, updates.get(id) ?? pendingApprovals.get(id)]));
  updateState('approvals', JSON.stringify([...pendingApprovals.values()])); // as text, because postMessage cannot clone JSON.rawJSON values
}

async function runApprovalPollLoop() {
  for (;;) {
    const pollRequested = new Promise((resolve) => (requestPoll = resolve));
    await runJob(async () => {
      await pollApprovals();
      updateState('online', true);
      if (catalogueStale && session.operator) {
        catalogueStale = false;
        updateState('withheld', (await (await sendRequest('catalogue', session)).json()).pending.length);
      }
    });
    await Promise.all([sleep(minPollIntervalMs), Promise.race([pollRequested, sleep(heartbeatIntervalMs)])]);
  }
}

// invalidateAll makes every page reload its data, because events may have been missed.
function invalidateAll() {
  catalogueStale = true;
  broadcast({ changed: 'all' });
}

async function runEventStreamLoop() {
  for (;;) {
    await runJob(readEventStream);
    invalidateAll();
    await sleep(reconnectMs);
  }
}

async function readEventStream() {
  const timeout = createIdleTimeout(streamIdleTimeoutMs);
  const reader = (await sendRequest('console/feed', { ...session, signal: timeout.signal, isStream: true })).body.pipeThrough(new TextDecoderStream()).getReader();
  updateState('online', true);
  invalidateAll();
  let partialLine = '';
  for (let count = 0, second = 0; count < maxEventsPerSecond; ) {
    const { value, done } = await reader.read();
    if (done) return;
    timeout.restart();
    const lines = (partialLine + value).split('\n');
    partialLine = lines.pop();
    const spans = lines.filter((line) => line.startsWith('data: ')).map((line) => JSON.parse(line.slice(6)).span);
    if (spans.length > 0) broadcastChanges(spans);
    const now = Math.floor(Date.now() / 1000);
    [count, second] = [spans.length + (now === second ? count : 0), now];
  }
  await reader.cancel();
}

function broadcastChanges(spans) {
  const changed = new Set(spans.flatMap((span) => [span.trace_id, span.payload.event_type]));
  catalogueStale ||= changed.has('CatalogueChanged');
  if (changed.has('ApprovalResolved') || spans.some((span) => span.payload.decision === 'ASK')) requestPoll();
  broadcast({ changed });
}

function registerTab(tab) {
  tab.onmessage = ({ data }) => {
    if (data === 'disconnect') return tabs.delete(tab);
    tabs.add(tab);
    tab.postMessage(state);
    if (session) return;
    session = data;
    const { permissions } = session;
    if (permissions.read_runs) runEventStreamLoop();
    if (permissions.resolve || permissions.resolve_own) runApprovalPollLoop();
  };
}

if ('onconnect' in self) self.onconnect = (event) => registerTab(event.ports[0]);
else registerTab(self);
