import { appendQuery } from '../http.js';
import { startAutoRefresh, subscribe } from '../live.js';
import { h, syncChild } from '../parts/dom.js';
import { askConfirmation, renderButton, showToast } from '../parts/feedback.js';
import { capitalize, formatNumber, formatOwner, renderTime, shortenID } from '../parts/format.js';
import { renderIcon } from '../parts/icons.js';
import { formatClientName, isTainted, renderRunStatus, renderTaintBadge } from '../parts/run-state.js';
import { renderTimeline } from '../parts/timeline.js';
import { renderBackLink, renderCode, renderEmptyState, renderFields, renderLabels, renderNotice, renderPageHeader, renderRunLink, renderSectionHeader, renderTable } from '../parts/widgets.js';
import { getJSON, postJSON, sendAuthenticated, session } from '../session.js';
import { renderRunRow, runColumns } from './runs.js';

const runIDLength = 32;

export function renderRunPage(route) {
  const id = route.id.toLowerCase();
  const content = id.length < runIDLength ? renderPrefixMatches({ ...route, id }) : renderRun({ ...route, id });
  return [renderBackLink('runs', 'Runs'), content];
}

const renderNotFound = () => h('div.card', renderEmptyState('search', 'No such run', 'Retention may have removed it.'));

// renderPrefixMatches opens the run whose ID starts with id, or lists the runs if there are several.
function renderPrefixMatches({ id, query, signal }) {
  if (!/^[0-9a-f]+$/.test(id)) return renderNotFound();
  const content = h('div');
  const renderMatches = ({ runs, next_cursor: nextCursor }) => h('div',
    renderPageHeader('Choose a run', [`${nextCursor ? 'More than ' : ''}${runs.length} runs have an id that starts with `, renderCode(id), '.']),
    h('div.card', renderTable(runColumns, h('tbody', runs.map(renderRunRow)))));
  startAutoRefresh(signal, async () => {
    const page = await getJSON(`console/runs?id_prefix=${id}`, signal);
    if (page.runs.length === 1) location.replace(appendQuery(`#/runs/${page.runs[0].run_id}`, Object.fromEntries(query)));
    else syncChild(content, page, page.runs.length > 0 ? renderMatches : renderNotFound);
  }, {});
  return content;
}

function renderRun({ id, query, signal }) {
  const position = { before: query.get('before'), at: query.get('at') };
  const [header, controls, footer] = [h('div'), h('div'), h('div')];
  const timeline = h('ol.timeline', { 'aria-label': 'Calls, newest first' });
  const timelineSection = h('section', { hidden: true }, controls, h('div.card', timeline, footer));
  let targetEventID = Number(position.at);
  let page;
  const pauseUpdates = () => (location.hash = appendQuery(`#/runs/${id}`, { before: (page.range?.last_event_id ?? 0) + 1 }));

  subscribe('state', () => page && renderTimeline(timeline, page), signal); // update the links to pending approvals
  startAutoRefresh(signal, async () => {
    try {
      page = await getJSON(appendQuery(`console/runs/${encodeURIComponent(id)}`, position), signal);
    } catch (error) {
      if (error.status !== 404) throw error;
      timelineSection.hidden = true;
      return syncChild(header, null, renderNotFound);
    }
    const { run, taint, range, older, newer } = page;
    const isLive = newer === null && run.status === 'running';
    timelineSection.hidden = false;
    syncChild(header, { run, taint }, renderSummary);
    syncChild(controls, { isLive, newer }, () => renderSectionHeader('Timeline', isLive && h('span.state.good', 'Live'), h('span.actions',
      isLive && h('button.small', { onclick: pauseUpdates }, renderIcon('pause'), 'Pause'),
      newer !== null && h('a.button.small', { href: `#/runs/${id}` }, 'Jump to newest'))));
    syncChild(footer, { range, older, newer, isLive }, () => (range ? renderPager(id, range, older, newer) : renderNoCalls(isLive)));
    renderTimeline(timeline, page);

    // The requested event belongs to the run from which this run inherited its taint.
    if (taint?.event_id === targetEventID && taint.span.trace_id !== id) location.replace(appendQuery(`#/runs/${taint.span.trace_id}`, position));
    const target = targetEventID && timeline.querySelector(`[data-events~="${targetEventID}"]`);
    if (target) {
      target.classList.add('highlighted');
      target.scrollIntoView({ block: 'center' });
    }
    targetEventID = 0;
  }, { topics: [id], intervalMs: 10_000 });

  return [header, timelineSection];
}

const renderNoCalls = (isLive) => (isLive
  ? renderEmptyState('runs', 'No calls yet', 'They appear here as they are made.')
  : renderEmptyState('runs', 'No calls', 'The run had made none by then, or retention has removed them.'));

function renderPager(id, { first_seq: firstSeq, last_seq: lastSeq }, older, newer) {
  const renderLink = (message, before) => before !== null && h('a.button.small', { href: appendQuery(`#/runs/${id}`, { before }) }, message);
  return h('footer.pager', h('span', `Events ${formatNumber(firstSeq + 1)} to ${formatNumber(lastSeq + 1)}`), h('span.actions', renderLink('Newer', newer), renderLink('Older', older)));
}

const kindDescriptions = {
  standing: 'The default run: it contains every call made with the tenant’s or user’s own credential.',
  task: 'Opened for one task, with a token of its own.',
  session: 'The run of one MCP session.',
  conversation: 'A coding agent’s conversation, with its forks and subagents.',
};

function renderSummary({ run, taint }) {
  return h('div.run-summary',
    renderPageHeader(['Run ', renderCode(shortenID(run.run_id)), renderTaintBadge(run)], kindDescriptions[run.kind],
      renderButton('#export', { title: 'Every event, as JSON Lines' }, () => exportRun(run), renderIcon('download'), 'Export'),
      session.permissions.administer && run.status === 'running' && renderButton('.danger#reset', {}, () => resetRun(run), renderIcon('reset'), 'Reset')),
    h('div.card.padded', renderFields(
      [run.user ? 'Tenant and user' : 'Tenant', formatOwner(run)],
      ['Status', [renderRunStatus(run), run.error && h('span.aside', ' ', capitalize(run.error))]],
      ['Conversation', run.key && renderCode(run.key)],
      ['Client', run.client && formatClientName(run.client)],
      ['Workspace', run.workspace && renderCode(run.workspace)],
      ['Started', renderTime(run.started_at)],
      ['Ended', run.finished_at && renderTime(run.finished_at)],
      ['Labels', renderLabels(run.labels)])),
    isTainted(run) && renderNotice('taint', 'drop', h('p', describeTaint(run, taint))));
}

function describeTaint(run, taint) {
  if (!taint) return [h('strong', 'Tainted'), ' by a result that retention has since removed.'];
  const { trace_id: origin, timestamp, payload } = taint.span;
  return [
    h('strong', origin === run.run_id ? 'Tainted' : 'Tainted from the start'), payload.method ? ' by a message from ' : ' by the result of ',
    renderCode(payload.tool_name), ' at ', renderTime(timestamp), origin !== run.run_id && [', in run ', renderCode(shortenID(origin))],
    '. From then on, the agent may be following someone else’s instructions. ', renderRunLink(origin, { at: taint.event_id }, 'Show where'),
  ];
}

async function exportRun({ run_id: id }) {
  const href = URL.createObjectURL(await (await sendAuthenticated(`runs/${id}/audit?format=jsonl`)).blob());
  h('a', { href, download: `sentinel-run-${id}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function resetRun(run) {
  const { clients } = await getJSON(`console/runs/${run.run_id}/clients`);
  const message = [
    'This ends run ', renderCode(shortenID(run.run_id)), ' of ', h('strong', formatOwner(run)), ', and cancels its calls and approvals. ',
    run.kind === 'task' ? 'Its token stops working.' : 'A clean run replaces it, so start a new chat too: the old chat still contains the untrusted content.',
    clients.length > 0 && [' Still connected, and unguarded after the reset: ',
      clients.map(({ name, connection }, i) => [i > 0 && ', ', h('strong', name), ` (${connection})`]), '.'],
  ];
  if (!(await askConfirmation({ title: 'Reset this run?', message, verb: 'Reset', tone: 'danger' }))) return;
  const next = await postJSON(`runs/${run.run_id}/reset`);
  showToast('good', run.kind === 'task' ? 'The run has ended.' : 'The run was reset. Start a new chat too.');
  location.hash = `#/runs/${next.run_id}`;
}
