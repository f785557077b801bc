// The report of observe mode, and the banner that every page shows while the mode is on.

import { appendQuery } from '../http.js';
import { startAutoRefresh } from '../live.js';
import { h, syncChild } from '../parts/dom.js';
import { formatCount, formatNumber, formatOwner } from '../parts/format.js';
import { createFilters, renderFilterSelect } from '../parts/list-controls.js';
import { createPanel } from '../parts/panel.js';
import { renderCode, renderEmptyState, renderLongText, renderNotice, renderPageHeader, renderSectionHeader, renderTable, renderTenantSelect } from '../parts/widgets.js';
import { getJSON, session } from '../session.js';

const periods = [['24h', 'Last 24 hours'], ['7d', 'Last 7 days'], ['30d', 'Last 30 days']];
const initialRowCount = 10;

export function renderObserveBanner() {
  const banner = h('div.mode-banner');
  if (!session.permissions.read_runs) return banner;
  const renderMessage = () => renderNotice('taint', 'eye', h('strong', 'Observe mode is on. '),
    'Where a policy sets it, calls that would require approval run and are only recorded. ', session.operator && h('a', { href: '#/observe' }, 'See the report'));
  startAutoRefresh(new AbortController().signal, async () => {
    const { observe_mode: isObserving } = await getJSON('capabilities');
    syncChild(banner, isObserving, () => (isObserving ? renderMessage() : h('span')));
  }, { topics: ['PolicyChanged', 'PolicyDeleted', 'ConfigReloaded'] });
  return banner;
}

export function renderObservePage({ query, signal }) {
  const filters = createFilters('observe', query);
  const getParams = () => ({ since: filters.values.since ?? '7d', tenant: filters.values.tenant });
  const content = h('div');
  const panel = createPanel(signal, {
    content, intervalMs: 60_000,
    load: () => getJSON(appendQuery('audit/report', getParams()), signal),
    display: (report) => syncChild(content, report, renderReport),
  });
  const setFilter = (changes) => {
    filters.update(changes);
    panel.reload();
  };
  return [
    renderPageHeader('Observe report', 'Calls that ran in observe mode, and would otherwise have required approval.',
      renderTenantSelect(signal, { selected: getParams().tenant, all: 'All tenants', onchange: (tenant) => setFilter({ tenant }) }),
      renderFilterSelect('Period', periods, getParams().since, (since) => setFilter({ since }))),
    panel.node,
  ];
}

function renderReport({ calls, tools, destinations, users, suggestions, policy_text: policyText, warning, truncated }) {
  if (calls === 0) return h('div.card', renderEmptyState('eye', 'No observed calls', 'In this period, observe mode allowed no call that would have required approval.'));
  return h('div.report',
    h('p.total', h('strong', formatCount(calls, 'call')), ' would have required approval.', truncated && ' The lists omit their least frequent rows, and their counts are lower bounds.'),
    renderRanking('Tool', tools, (row) => [renderCode(row.tool_name), ' ', h('code.chip', row.rule_id)]),
    renderRanking('Destination', destinations, (row) => [renderCode(row.value), ' ', h('span.aside', row.kind)]),
    renderRanking('Caller', users, formatOwner),
    suggestions.length > 0 && h('section', renderSectionHeader('Suggested policy'),
      h('div.card.padded.stack', renderNotice('taint', 'alert', warning), h('div.code-block', renderLongText(policyText)))));
}

// renderRanking renders rows, which are sorted by their number of calls.
function renderRanking(noun, rows, renderName) {
  const renderRows = (part) => part.map((row) => h('tr', h('td', renderName(row)), h('td.end', formatNumber(row.calls))));
  const body = h('tbody', { tabindex: -1 }, renderRows(rows.slice(0, initialRowCount)));
  const showAll = () => {
    body.append(...renderRows(rows.slice(initialRowCount)));
    body.focus({ preventScroll: true });
    footer.remove();
  };
  const footer = rows.length > initialRowCount && h('footer.pager', h('span', `${initialRowCount} of ${formatNumber(rows.length)}`), h('button.small', { onclick: showAll }, 'Show all'));
  return rows.length > 0 && h('section', renderSectionHeader(`By ${noun.toLowerCase()}`), h('div.card', renderTable([noun, 'Calls'], body), footer));
}
