// The approval inbox. A decision applies only to the displayed approval, and only user input selects a
// different one.

import { liveState } from '../live.js';
import { formatReason, renderApprovalCard } from '../parts/approval-card.js';
import { isPlan } from '../parts/call-preview.js';
import { h, setChildren, syncChildren } from '../parts/dom.js';
import { showToast } from '../parts/feedback.js';
import { formatOwner } from '../parts/format.js';
import { getRemainingSeconds, renderWaitBadge, subscribeToTicks, updateWaitBadge } from '../parts/wait-status.js';
import { renderCode, renderEmptyState, renderNotice, renderPageHeader, saveFiltersInURL } from '../parts/widgets.js';
import { postJSON } from '../session.js';

// The approvals that this tab resolved, by ID, as {tool, mustRetry}. A poll that was in flight may still
// list them as pending.
const resolutions = new Map();

export function renderApprovalsPage({ id, query, signal }) {
  const owner = { tenant: query.get('tenant'), user: query.get('user') };
  const queue = h('ul.queue', { 'aria-label': 'Pending calls' });
  const detailPane = h('div.detail-pane', { tabindex: -1 });
  const inbox = h('div.inbox', h('div.queue-pane', queue, renderKeyHelp()), detailPane);
  let selectedID = id || undefined; // remains set after the approval closes, until the user selects another
  let displayedKey, detailAbort;
  // The worker may report these approvals as closed before the response to their resolution arrives.
  const resolvingIDs = new Set();

  // listPending returns the calls whose agent is waiting and then the others, each oldest first.
  function listPending() {
    const isListed = (approval) => !resolutions.has(approval.id) && (!owner.user || (approval.user === owner.user && approval.tenant === owner.tenant));
    const getRank = (approval) => (getRemainingSeconds(approval) > 0 ? 0 : 1);
    return liveState.approvals.filter(isListed).sort((a, b) => getRank(a) - getRank(b));
  }

  // setSelection keeps approvalID in the URL, so that Back and a reload show the same call.
  function setSelection(approvalID) {
    selectedID = approvalID;
    saveFiltersInURL(approvalID ? `approvals/${approvalID}` : 'approvals', owner);
  }

  function renderDetail(name, render) {
    if (displayedKey === name) return;
    const focused = detailPane.contains(document.activeElement);
    displayedKey = name;
    detailAbort?.abort();
    detailAbort = new AbortController();
    setChildren(detailPane, render(AbortSignal.any([signal, detailAbort.signal])));
    if (focused) detailPane.focus({ preventScroll: true });
    requestAnimationFrame(scrollToSelection); // the page may not be in the document yet
  }

  // scrollToSelection scrolls only the queue, because scrolling the page would move the buttons.
  function scrollToSelection() {
    const item = queue.querySelector('[aria-current]')?.getBoundingClientRect();
    if (!item) return;
    const bounds = queue.getBoundingClientRect();
    const getOverflow = (start, end) => Math.min(0, item[start] - bounds[start]) || Math.max(0, item[end] - bounds[end]);
    queue.scrollBy(getOverflow('left', 'right'), getOverflow('top', 'bottom'));
  }

  function renderInbox() {
    if (!liveState.approvals || signal.aborted) return;
    const open = listPending();
    if (!selectedID && open.length > 0) setSelection(open[0].id);
    syncChildren(queue, open, renderQueueItem, (approval) => approval.id);
    queue.querySelectorAll('button').forEach((node, index) => {
      node.ariaCurrent = open[index].id === selectedID ? 'true' : null;
      updateWaitBadge(node.querySelector('.badge'), open[index]);
    });
    if (resolvingIDs.has(selectedID) && displayedKey === selectedID) return;
    inbox.classList.toggle('idle', open.length === 0);
    const approval = open.find((item) => item.id === selectedID);
    if (approval) renderDetail(selectedID, (detailSignal) => renderApprovalCard(approval, (verb, body) => resolveApproval(approval, verb, body), detailSignal));
    else if (open.length === 0) renderDetail('idle', renderIdleAndResetSelection);
    else renderDetail(`closed ${selectedID}`, renderClosedState);
  }

  // After the inbox has been empty for 5 s, no late input for the last approval is expected, so the next
  // approval may be selected automatically. None is expected either if the user resolved that approval.
  function renderIdleAndResetSelection(detailSignal) {
    const isClosedElsewhere = selectedID && !resolutions.has(selectedID);
    const notice = isClosedElsewhere ? renderNotice('plain', 'info', h('strong', 'That call is no longer waiting. '), closedReasons) : renderRetryNotice(resolutions.get(selectedID));
    if (isClosedElsewhere) setTimeout(() => detailSignal.aborted || setSelection(undefined), 5000);
    else if (selectedID) setSelection(undefined);
    return [notice, renderIdleState()];
  }

  function selectApproval(approvalID) {
    setSelection(approvalID);
    renderInbox();
  }

  function moveSelection(offset) {
    const open = liveState.approvals ? listPending() : [];
    const next = open[Math.max(0, open.findIndex((item) => item.id === selectedID) + offset)];
    if (!next) return;
    selectApproval(next.id);
    queue.querySelector('[aria-current]')?.focus();
  }

  async function resolveApproval(approval, verb, body) {
    resolvingIDs.add(approval.id);
    try {
      const { agent_waiting: wasWaiting } = await postJSON(`approvals/${approval.id}/${verb}`, body);
      const mustRetry = verb === 'approve' && !wasWaiting;
      resolutions.set(approval.id, { tool: approval.tool_name, mustRetry });
      const action = verb === 'deny' ? 'Denied ' : body.width ? 'Approved, with a grant: ' : 'Approved ';
      showToast(mustRetry ? 'taint' : 'good', action, renderCode(approval.tool_name), mustRetry && '. The agent must retry the call.');
    } finally {
      resolvingIDs.delete(approval.id);
      renderInbox();
    }
  }

  const renderQueueItem = (approval) => h('li', h('button', { 'data-id': approval.id, onclick: () => selectApproval(approval.id) },
    h('span.line', isPlan(approval) ? h('strong', 'Declared plan') : renderCode(approval.tool_name), renderWaitBadge()),
    h('span.hint', formatOwner(approval), ' · ', approval.unvouched[0]?.value ?? formatReason(approval))));

  const renderClosedState = () => [renderRetryNotice(resolutions.get(selectedID)), h('div.card',
    resolutions.has(selectedID)
      ? renderEmptyState('check', 'Resolved', 'Other calls are pending.', renderNextButton())
      : renderEmptyState('info', 'That call is no longer waiting', closedReasons, renderNextButton()))];
  const renderNextButton = () => h('button#next', { onclick: () => moveSelection(1) }, 'Show the next call', h('kbd', { 'aria-hidden': 'true' }, 'J'));

  addEventListener('keydown', createKeyHandler(detailPane, moveSelection), { signal });
  subscribeToTicks(renderInbox, signal);
  renderInbox();

  return [
    owner.user
      ? renderPageHeader('Approvals', ['The held calls of ', h('strong', formatOwner(owner)), '.'], h('a.button', { href: '#/approvals' }, 'Show all users'))
      : renderPageHeader('Approvals', 'Calls that require approval. Those whose agent is waiting come first.'),
    inbox,
  ];
}

const closedReasons = 'Another approver resolved it, it expired, or its run ended.';

const renderRetryNotice = (resolution) => resolution?.mustRetry && renderNotice('taint', 'reset',
  h('strong', 'Approved, but ', renderCode(resolution.tool), ' has not run. '), 'The agent was not waiting, so it must retry the same call.');

// A shortcut letter only focuses its button, and Enter activates it. A letter typed within
// typingWindowMs of other text is ignored, because it was probably meant for another window.
function createKeyHandler(detailPane, moveSelection) {
  const typingWindowMs = 2000;
  let typedAt = -Infinity;
  let focusedButton; // the button that a shortcut focused
  return (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input')) return;
    const key = event.key.toLowerCase();
    if (key === 'enter') {
      typedAt = -Infinity;
      if (event.repeat) event.preventDefault();
    }
    if (key.length > 1 && key !== 'escape') return;
    if (event.target === focusedButton) detailPane.focus({ preventScroll: true });
    const isTyping = event.timeStamp - typedAt < typingWindowMs;
    focusedButton = isTyping ? null : [...detailPane.querySelectorAll('[data-key]')].find((node) => node.dataset.key === key);
    if (focusedButton) focusedButton.focus();
    else if (!isTyping && (key === 'j' || key === 'k')) moveSelection(key === 'j' ? 1 : -1);
    else if (key !== 'escape' && key !== ' ') typedAt = event.timeStamp;
  };
}

const renderIdleState = () => h('div.card', renderEmptyState('check', 'Nothing is waiting',
  'When an agent that has read untrusted content tries something risky, the call appears here.'));

const renderKeyHelp = () => h('p.key-help', h('span', h('kbd', 'J'), h('kbd', 'K'), ' move'), h('span', h('kbd', 'A'), h('kbd', 'R'), h('kbd', 'D'), ' then ', h('kbd', 'Enter'), ' decide'));
