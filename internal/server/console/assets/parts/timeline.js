// A page of a run's calls, as one row each.

import { liveState } from '../live.js';
import { describeCall, indexByType } from './call-outcome.js';
import { h, syncChildren } from './dom.js';
import { capitalize, formatBytes, formatDuration, formatNumber, renderTime } from './format.js';
import { renderIcon } from './icons.js';
import { renderBadge, renderCode, renderFields, renderLabels, renderRunLink } from './widgets.js';

// renderTimeline renders a response of /console/runs/{id} into parent.
export function renderTimeline(parent, { run, calls }) {
  const pendingIDs = new Set(liveState.approvals?.map((approval) => approval.id));
  const rows = calls.map((call) => ({
    ...call,
    taints: call.events.some((event) => event.event_id === run.tainted_by),
    afterTaint: run.tainted_by !== null && call.events[0].event_id > run.tainted_by,
    isPending: pendingIDs.has(call.events[0].span.payload.approval_id),
    isRunActive: run.status === 'running',
  }));
  const expandedIDs = new Set([...parent.querySelectorAll('li:has(details[open])')].map((node) => node.dataset.events.split(' ')[0]));
  syncChildren(parent, rows, (row) => renderRow(row, expandedIDs), ({ events, ...flags }) => JSON.stringify([events.map((event) => event.event_id), flags]));
}

const blockerNames = { authorization: 'the policy', approval: 'approval', catalogue: 'the catalogue', rate_limit: 'a rate limit' };

function renderRow(row, expandedIDs) {
  const { events, taints, afterTaint, isPending } = row;
  const first = events[0].span;
  const ids = events.map((event) => String(event.event_id));
  const byType = indexByType(events);
  const { tone, iconName, label, reason } = describeCall(row);
  // The decision's reason describes the run before the result tainted it.
  const explanation = taints ? reason?.replace(/^the run is (clean|not tainted)/i, 'allowed before its result tainted the run') : reason;
  const rule = (byType.ToolBlocked ?? first.payload).matched_rule_id;
  // The details are rendered when the row is first expanded.
  const ontoggle = ({ target }) => target.children.length === 1 && target.append(renderDetail(byType, events));
  return h(`li${taints ? '.taints' : afterTaint ? '.after-taint' : ''}`, { 'data-events': ids.join(' ') },
    taints && h('p.taint-line', renderIcon('drop'), h('strong', 'The run became tainted here.'), h('span', 'Later calls are guarded.')),
    h('details', { ontoggle, open: expandedIDs.has(ids[0]) },
      h('summary',
        renderTime(first.timestamp),
        h(`span.node.${tone}`, renderIcon(iconName)),
        h('span.call-summary',
          h('span.line', first.payload.tool_name && renderCode(first.payload.tool_name), renderBadge(tone, label), rule && h('code.chip', rule), taints && renderBadge('taint', 'Untrusted result')),
          explanation && h('span.explanation', capitalize(explanation))),
        h('span.duration', byType.ToolExecuted && formatDuration(byType.ToolExecuted.duration_ms)))),
    isPending && h('a.button.small.review-link', { href: `#/approvals/${first.payload.approval_id}` }, 'Review'));
}

const renderArgumentSummary = ({ type, length, fingerprint }) => [`${type}, length ${formatNumber(length)} `, h('code.aside', fingerprint)];

const renderGrantIDs = (payload) => payload?.grant_ids?.map((id) => h('div', renderCode(id)));

function renderDetail({ AuthorizationDecided: decided, ToolBlocked: blocked, ToolExecuted: executed, RunLabelled: labelled, ApprovalResolved: resolution, GrantCreated: granted, RunReset: reset }, events) {
  const added = [...new Set([executed, labelled].flatMap((payload) => payload?.result_label ?? []))];
  const before = (decided ?? reset)?.effective_provenance;
  const approval = events.map(({ span }) => span.payload.approval_id).find(Boolean);
  return h('div.detail',
    renderFields(
      ['Arguments', Object.entries(decided?.arguments ?? {}).map(([name, value]) => h('div', renderCode(name), ' ', renderArgumentSummary(value)))],
      ['Recorded values', Object.entries(decided?.argument_values ?? {}).map(([name, value]) => h('div', renderCode(name), ' ', renderCode(JSON.stringify(value))))],
      ['Why it stopped', !executed && blocked?.reason],
      ['Stopped by', !executed && blocked && capitalize(blockerNames[blocked.blocked_by])],
      [resolution?.outcome === 'revoked' ? 'Grant' : 'Approval', approval && renderCode(approval)],
      ['Grants used', renderGrantIDs(decided)],
      ['Grants created', renderGrantIDs(granted ?? resolution)],
      ['Labels before', before && renderLabels(before)],
      ['Result', executed && [capitalize(executed.outcome), `, ${formatBytes(executed.result_bytes)} `, executed.result && h('code.aside', executed.result.fingerprint)]],
      ['Labels of the result', added.length > 0 && renderLabels(added)],
      ['Declassified as', executed?.declassified_by && renderCode(executed.declassified_by)],
      ['Next run', reset?.next_run_id && renderRunLink(reset.next_run_id)],
      ['Policy version', decided && String(decided.policy_version)],
      ['Events', events.map((event) => event.event_id).join(', ')]),
    decided && !decided.argument_values && h('p.aside', 'The audit log stores only the type, length and fingerprint of arguments and results.'));
}
