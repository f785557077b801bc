import { appendQuery } from '../http.js';
import { h } from '../parts/dom.js';
import { capitalize, formatDuration, formatOwner, renderTime } from '../parts/format.js';
import { createPagedList } from '../parts/paged-list.js';
import { formatClientName, formatRunKind, renderRunStatus, renderTaintBadge } from '../parts/run-state.js';
import { renderCell, renderCode, renderEmptyState, renderPageHeader, renderRunLink, saveFiltersInURL } from '../parts/widgets.js';

// A link to #/runs without a query restores the filters that this tab last used.
const filtersKey = 'sentinel.run-filters';

export const runColumns = ['Run', 'Tenant', 'Status', 'Context', 'Started', 'Duration'];

export function renderRunsPage({ query: linkQuery, signal }) {
  const query = linkQuery.size > 0 ? linkQuery : new URLSearchParams(sessionStorage.getItem(filtersKey) ?? '');
  const saveFilters = (filters) => sessionStorage.setItem(filtersKey, appendQuery('', { ...filters, cursor: null }));
  saveFilters(Object.fromEntries(query));
  if (query.size > 0) saveFiltersInURL('runs', Object.fromEntries(query));
  const { nodes } = createPagedList({
    query, signal, path: 'runs', endpoint: 'console/runs', noun: 'run', columns: runColumns, renderRow: renderRunRow, onFiltersChange: saveFilters,
    inputs: [['search', 'Search by id, user, key or workspace']], hasOwnerSelects: true,
    selects: [
      ['status', 'Status', [['', 'Any status'], ...['running', 'completed', 'failed', 'reset'].map((status) => [status, capitalize(status)])]],
      ['taint', 'Context', [['', 'Any context'], ['tainted', 'Tainted'], ['clean', 'Clean']]],
    ],
    renderEmpty: () => renderEmptyState('runs', 'No runs yet', 'A run begins with an agent’s first call. Point an MCP client at ', renderCode(new URL('mcp', location).href), '.'),
    // Opening or finishing a run emits no event, so the list is also polled.
    refreshOptions: { topics: ['AuthorizationDecided', 'RunReset'], intervalMs: 5000, minIntervalMs: 3000 },
  });
  return [renderPageHeader('Runs', 'A run is one agent’s context: what it has read, and every call that it made.'), nodes];
}

export function renderRunRow(run) {
  const subject = run.key ?? run.workspace;
  return h('tr.linked',
    h('td.lead', renderRunLink(run.run_id), h('span.aside', run.client ? formatClientName(run.client) : formatRunKind(run), subject && [' · ', h('bdi', subject)])),
    renderCell('Tenant', formatOwner(run)),
    h('td', renderRunStatus(run)),
    h('td.corner', renderTaintBadge(run)),
    renderCell('Started', renderTime(run.started_at)),
    renderCell('Duration', run.finished_at && formatDuration(new Date(run.finished_at) - new Date(run.started_at))));
}
