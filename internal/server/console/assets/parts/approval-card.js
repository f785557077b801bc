// The card for one pending approval, with its approve and deny buttons.

import { session } from '../session.js';
import { buildPreview, isPlan } from './call-preview.js';
import { h, setChildren } from './dom.js';
import { renderButton } from './feedback.js';
import { capitalize, formatCount, formatOwner, renderTime } from './format.js';
import { formatClientName } from './run-state.js';
import { escapeToNodes } from './text.js';
import { renderWaitNotice } from './wait-status.js';
import { renderCode, renderLongText, renderNotice, renderRunLink } from './widgets.js';

// The buttons are disabled for enableDelayMs after the card appears, to ignore input meant for other
// content.
const enableDelayMs = 800;
const maxRows = 40;
const maxCommentLength = 500; // run.MaxCommentBytes

// renderApprovalCard calls onDecision(verb, body) on a decision. signal aborts when the card is
// replaced.
export function renderApprovalCard(approval, onDecision, signal) {
  const { tool_name: tool, unvouched, remedy } = approval;
  const { can_approve: canApprove, can_deny: canDeny } = approval;
  const comment = h('input#comment', { maxlength: maxCommentLength, autocomplete: 'off', placeholder: 'Comment for the audit log (optional)', 'aria-label': 'Comment' });
  const resolveApproval = (verb, body) => onDecision(verb, { ...body, comment: comment.value.trim() });
  const renderChoice = (qualifiers, key, message, verb, body) =>
    renderButton(qualifiers, { 'data-key': key, 'aria-keyshortcuts': key }, () => resolveApproval(verb, body), message, h('kbd', { 'aria-hidden': 'true' }, key.toUpperCase()));
  const choices = h('fieldset.choices', { 'aria-label': 'Your decision' },
    comment,
    renderChoice('.danger#deny', 'd', 'Deny', 'deny'),
    canApprove && renderChoice('.primary#approve', 'a', isPlan(approval) ? 'Approve the plan' : 'Approve once', 'approve', { scope: 'once' }));
  const renderGrantOption = ({ width, description }, index) => {
    const [forRun, always] = [{ scope: 'run', width }, { scope: 'always', width }];
    return h('div.grant-option', { role: 'group', 'aria-labelledby': `coverage-${width}` },
      h(`div.coverage#coverage-${width}`, renderLongText(capitalize(description), escapeToNodes)),
      index === 0 && width !== 'tool'
        ? renderChoice(`.small#run-${width}`, 'r', 'For this run', 'approve', forRun)
        : renderButton(`.small#run-${width}`, {}, () => resolveApproval('approve', forRun), 'For this run'),
      renderButton(`.small#always-${width}`, {}, () => resolveApproval('approve', always), 'Always'));
  };
  // Approvals of store format 1 have no grant_options.
  const grantOptions = h('fieldset.grant-options', (approval.grant_options ?? []).map(renderGrantOption));
  const setDisabled = (isDisabled) => (choices.disabled = grantOptions.disabled = isDisabled);
  let enableTimer;
  const disableBriefly = () => {
    setDisabled(true);
    clearTimeout(enableTimer);
    enableTimer = setTimeout(() => setDisabled(false), enableDelayMs);
  };
  disableBriefly();
  // Also ignore the click that focuses the window.
  addEventListener('focus', disableBriefly, { signal });

  return h('article.card.approval-card', { 'data-approval': approval.id, 'aria-label': 'Pending call' },
    h('header',
      h('h2', isPlan(approval) ? 'Declared plan' : renderCode(tool)),
      h('p.meta',
        h('span', 'Tenant ', h('strong', approval.tenant)), approval.user && h('span', 'User ', h('strong', approval.user)),
        h('span', 'Run ', renderRunLink(approval.run_id)),
        approval.client && h('span', 'Client ', h('strong', formatClientName(approval.client))), approval.workspace && h('span', 'Workspace ', h('strong', approval.workspace)),
        h('span', 'Requested ', renderTime(approval.created_at)), h('span', 'Expires ', renderTime(approval.expires_at)))),
    renderWaitNotice(approval, signal),
    h('section', h('h3', 'Why approval is required'), h('p.reason', formatReason(approval), '.'), h('div.evidence', renderTaintSource(approval), renderUntrustedDestinations(approval)),
      remedy && h('p.aside.fix-hint', renderBacktickedCode(capitalize(remedy)))),
    renderCall(approval),
    canApprove && grantOptions.children.length > 0 && h('section', h('h3', 'Approve, and also allow'), grantOptions,
      h('p.aside', '“Always” applies in all runs of ', h('strong', formatOwner(approval)), ', until the grant is revoked.')),
    !canApprove && h('section', renderNotice('plain', 'info', describeRequiredApprover(approval))),
    canDeny && choices);
}

// formatReason omits the prefix that the card's heading repeats.
export const formatReason = ({ reason }) => capitalize(reason.replace(/^approval required: /, ''));

const renderBacktickedCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? renderCode(part) : part));

function renderCall(approval) {
  const renderValues = (values) => renderArguments(values, approval.unvouched);
  const preview = buildPreview(approval, renderValues);
  if (!preview) return h('section', h('h3', 'Arguments'), renderValues(approval.arguments));
  return [
    h('section.preview', h('h3', preview.title), preview.content),
    Object.keys(preview.remainingArguments).length > 0 && h('section', h('h3', 'Other arguments'), renderValues(preview.remainingArguments)),
  ];
}

function describeRequiredApprover({ can_deny: canDeny, only_approver: onlyApprover, allows_requester: allowsRequester }) {
  if (canDeny) return 'Your own agent made this call, so another approver must approve it.';
  if (onlyApprover === 'client' && !allowsRequester) return 'Only the user of the agent’s own client can approve or deny this call.';
  return allowsRequester ? 'Only the user whose agent made this call can approve or deny it.' : 'An approver must approve or deny this call.';
}

function renderTaintSource({ tainted_by: by, run_id: runID }) {
  return by && renderNotice('taint', 'drop',
    h('strong', 'What tainted the run'),
    h('p', 'The result of ', renderCode(by.tool_name), ' at ', renderTime(by.timestamp), '. ', session.permissions.read_runs && renderRunLink(runID, { at: by.event_id }, 'See it in the run')));
}

function renderUntrustedDestinations({ unvouched, empty_vouches: paths }) {
  return unvouched.length > 0 && renderNotice('bad', 'alert',
    h('strong', 'Untrusted destinations'),
    unvouched.map(({ value, kind, argument }) => h('p', h('code.value', value), h('span.aside', ` ${kind}`, argument !== kind && [' in ', renderCode(argument)]))),
    paths.map((path) => h('p.aside', 'The vouches path ', renderCode(path), ' matched nothing in this run.')));
}

// formatJSON indents value unless its compact form exceeds 20,000 characters, because indentation
// multiplies the size of a deeply nested value.
function formatJSON(value) {
  const compact = JSON.stringify(value);
  return compact.length > 20_000 ? compact : JSON.stringify(value, null, 2);
}

function renderArguments(values, unvouched) {
  const rows = Object.entries(values);
  if (rows.length === 0) return h('p.aside', 'None.');
  const renderRow = (name, text, type, untrustedValues) =>
    h(untrustedValues.length > 0 ? 'div.untrusted' : 'div', h('dt', name, h('span.aside', type)), h('dd', renderLongText(text, (part) => highlightValues(part, untrustedValues))));
  const overflowRows = rows.splice(maxRows);
  return h('dl.arguments',
    rows.map(([name, value]) => {
      const untrustedValues = unvouched.filter(({ argument }) => argument === name).map((destination) => destination.value);
      const isText = typeof value === 'string';
      return renderRow(renderLongText(name, escapeToNodes, 200), isText ? value : formatJSON(value), isText ? (value ? '' : 'empty') : 'JSON', untrustedValues);
    }),
    overflowRows.length > 0 && renderRow(formatCount(overflowRows.length, 'more argument'), formatJSON(Object.fromEntries(overflowRows)), 'JSON', []));
}

// highlightValues marks each exact occurrence of untrustedValues in text. The values are normalised,
// so some may not occur.
function highlightValues(text, untrustedValues) {
  const pattern = untrustedValues.filter(Boolean).map((untrustedValue) => untrustedValue.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|');
  const parts = pattern ? text.split(new RegExp(`(${pattern})`, 'u')) : [text];
  return setChildren(document.createDocumentFragment(), parts.map((part, i) => (i % 2 ? h('mark', part) : escapeToNodes(part, true))));
}
