// The final state of a timeline's call, derived from its events.

import { capitalize, formatCount } from './format.js';

const executionOutcomes = {
  error: { tone: 'bad', iconName: 'alert', label: 'Tool error', reason: 'The call was allowed, and the tool returned an error' },
  timeout: { tone: 'bad', iconName: 'clock', label: 'Timed out', reason: 'The call was allowed, and the tool did not respond in time' },
  withheld: { tone: 'bad', iconName: 'alert', label: 'Result withheld', reason: 'The call ran, and the agent did not receive its result' },
  cancelled: { tone: 'plain', iconName: 'cross', label: 'Cancelled', reason: 'The call was allowed, and then cancelled before its result' },
  input_required: { tone: 'plain', iconName: 'info', label: 'Input requested', reason: 'The call was allowed, and the tool asked for input' },
};

const channels = { terminal: 'on a terminal', token: 'with the admin token', api: 'through the API', console: 'in the console', client_form: 'in its form' };
const scopeDescriptions = { run: 'for this run', always: 'for all runs' };
const widthDescriptions = { values: 'the exact values', directory: 'the directory', host: 'the host', domain: 'the mail domain', tool: 'the tool with any arguments' };

// Events of store format 1 have no channel.
const describeActor = ({ by, channel }) => [by.includes(':') ? by.replace(':', ' ').replace(/^oidc /, '') : `the ${by}`, channels[channel]].filter(Boolean).join(' ');

const joinSentences = (...parts) => parts.filter(Boolean).map(capitalize).join('. ');

function describeResolution(resolution) {
  const { outcome, scope, width, remembered, comment } = resolution;
  if (outcome === 'expired') return 'the approval expired';
  if (outcome === 'cancelled') return 'the run ended before the approval was resolved';
  const actor = describeActor(resolution);
  if (outcome === 'covered') return `covered by a new grant of ${actor}`;
  // Events of store format 1 have only the count in remembered.
  const granted = width ? `${widthDescriptions[width]} ${scopeDescriptions[scope]}` : remembered && `${formatCount(remembered, 'value')} ${scopeDescriptions.always}`;
  return joinSentences(`${outcome} by ${actor}${granted ? `, who also granted ${granted}` : ''}`, comment && `Comment: ${comment}`);
}

// indexByType returns the last payload of each event type. A decision supersedes an earlier attempt's ToolBlocked.
export function indexByType(events) {
  const byType = {};
  for (const { span: { payload } } of events) {
    if (payload.event_type === 'AuthorizationDecided') delete byType.ToolBlocked;
    byType[payload.event_type] = payload;
  }
  return byType;
}

// describeCall returns {tone, iconName, label, reason} for a row of the timeline. isRunActive is false
// if no further event can follow.
export function describeCall({ events, is_truncated: isTruncated, isRunActive }) {
  const byType = indexByType(events);
  const { AuthorizationDecided: decided, ToolBlocked: blocked, ToolExecuted: executed, GrantCreated: granted, ApprovalResolved: resolution } = byType;
  if (!decided && !executed && !blocked) return describeOtherEvent(byType);
  const holdReason = events.map(({ span }) => span.payload).find((payload) => payload.decision === 'ASK')?.reason;
  const history = joinSentences(holdReason ?? decided?.reason, resolution && describeResolution(resolution));
  const isApproved = resolution?.outcome === 'approved';
  // A hook's call that the client's own prompt approved has a ToolBlocked and a ToolExecuted event.
  if (executed) {
    const { reason, ...outcome } = executionOutcomes[executed.outcome] ?? describeSuccess(decided, isApproved);
    return { ...outcome, reason: joinSentences(executed.outcome === 'ok' || holdReason ? history : '', reason) };
  }
  // A declaration reaches no tool server, so it has no ToolExecuted event.
  if (granted) return { tone: 'good', iconName: 'bookmark', label: isApproved ? 'Plan approved' : 'Declared', reason: joinSentences(history, `${formatCount(granted.count, 'action')} granted`) };
  if (resolution?.outcome === 'denied') return { tone: 'bad', iconName: 'person', label: 'Denied', reason: history };
  if (decided?.decision === 'DENY' || !decided) return { tone: 'bad', iconName: 'cross', label: 'Blocked', reason: joinSentences(resolution && describeResolution(resolution), (blocked ?? decided).reason) };
  if (isTruncated) return { tone: 'plain', iconName: 'info', label: 'Continued later', reason: joinSentences(history, 'any result is on a much newer page') };
  if (decided.decision === 'ALLOW') return { tone: 'good', iconName: 'check', label: isApproved ? 'Approved' : 'Allowed', reason: joinSentences(history, 'no result is recorded') };
  return describeHeldCall(history, resolution?.outcome, blocked, isRunActive);
}

function describeSuccess(decided, isApproved) {
  if (decided?.observed_decision) return { tone: 'taint', iconName: 'eye', label: 'Observed', reason: 'It ran only because of observe mode' };
  return { tone: 'good', iconName: 'check', label: isApproved ? 'Approved and run' : 'Allowed', reason: decided?.grant_ids && `Used ${formatCount(decided.grant_ids.length, 'grant')}` };
}

// describeHeldCall describes a call whose last decision is ASK. outcome is that of its approval, if it has one.
function describeHeldCall(history, outcome, blocked, isRunActive) {
  const describeNotRun = (label, detail) => ({ tone: 'plain', iconName: 'cross', label, reason: joinSentences(history, detail) });
  if (outcome === 'approved' || outcome === 'covered') {
    const label = `${capitalize(outcome)}, not run`;
    return isRunActive ? { tone: 'taint', iconName: 'reset', label, reason: joinSentences(history, 'the agent has not retried the call') } : describeNotRun(label, 'the run ended before the agent retried');
  }
  if (outcome === 'revoked') return describeNotRun('Approval revoked');
  if (blocked?.reason.startsWith('its client cancelled')) return describeNotRun('Cancelled', 'its client cancelled it while it waited');
  if (outcome === 'expired') return describeNotRun('Expired');
  if (outcome === 'cancelled' || !isRunActive) return describeNotRun('Cancelled', !outcome && 'the run has ended');
  return { tone: 'waiting', iconName: 'pause', label: blocked ? 'Held, not run' : 'Held', reason: joinSentences(history, blocked && 'the agent must retry after approval') };
}

function describeOtherEvent(byType) {
  const { GrantCreated: granted, ApprovalResolved: resolution, RunReset: reset, RunLabelled: labelled } = byType;
  if (granted?.source === 'prompt') {
    return { tone: 'plain', iconName: 'bookmark', label: 'Prompt', reason: `${describeActor(granted)} added the user’s prompt, and the run trusts the destinations that it names` };
  }
  if (resolution?.outcome === 'revoked') return { tone: 'bad', iconName: 'person', label: 'Grant revoked', reason: `by ${describeActor(resolution)}` };
  if (resolution) return { tone: 'plain', iconName: 'person', label: capitalize(resolution.outcome), reason: describeResolution(resolution) };
  if (reset) return { tone: 'plain', iconName: 'reset', label: 'Reset', reason: `ended by ${describeActor(reset)}` };
  return { tone: 'plain', iconName: 'info', label: labelled ? 'Read' : Object.keys(byType)[0], reason: labelled && `the agent received content through ${labelled.method}` };
}
