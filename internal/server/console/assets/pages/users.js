import { appendQuery } from '../http.js';
import { h } from '../parts/dom.js';
import { formatCount, formatNumber } from '../parts/format.js';
import { createPagedList } from '../parts/paged-list.js';
import { renderBadge, renderCell, renderCode, renderEmptyState, renderPageHeader } from '../parts/widgets.js';
import { session } from '../session.js';

export function renderUsersPage({ query, signal }) {
  const { nodes } = createPagedList({
    query, signal, path: 'users', endpoint: 'console/users', noun: 'user', columns: ['User', 'Tenant', 'Runs', 'Grants', 'Held calls'], renderRow,
    inputs: [['search', 'Search users']], hasOwnerSelects: true,
    renderEmpty: () => renderEmptyState('person', 'No users', 'A user appears here after their agent’s first call, if ', renderCode('app.user_claim'), ' names them in a JWT.'),
    refreshOptions: { topics: ['AuthorizationDecided', 'ApprovalResolved'], intervalMs: 10_000, minIntervalMs: 3000 },
  });
  return [renderPageHeader('Users', 'Each user has their own runs, grants and approvals.'), nodes];
}

function renderRow({ tenant, user, active_runs: activeRuns, tainted_runs: taintedRuns, grants, pending_calls: pendingCalls }) {
  const renderLink = (path, message) => h('a', { href: appendQuery(`#/${path}`, { tenant, user }) }, message);
  const heldText = formatCount(pendingCalls, 'held call');
  return h('tr',
    h('td.lead', h('strong', user)),
    renderCell('Tenant', tenant),
    h('td', h('span.scope', renderLink('runs', formatCount(activeRuns, 'active run')), taintedRuns > 0 && renderBadge('taint', `${formatNumber(taintedRuns)} tainted`))),
    h('td', grants > 0 ? renderLink('grants', formatCount(grants, 'grant')) : h('span.aside', 'No grants')),
    h('td', pendingCalls > 0 && session.permissions.resolve ? renderLink('approvals', heldText) : h('span.aside', pendingCalls > 0 ? heldText : 'No held calls')));
}
