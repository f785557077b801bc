import { h } from '../parts/dom.js';
import { askConfirmation, renderButton, showToast } from '../parts/feedback.js';
import { capitalize, formatCount, formatOwner, renderTime } from '../parts/format.js';
import { createPagedList } from '../parts/paged-list.js';
import { escapeToNodes } from '../parts/text.js';
import { renderBadge, renderCell, renderEmptyState, renderLongText, renderPageHeader, renderRunLink } from '../parts/widgets.js';
import { sendAuthenticated, session } from '../session.js';

const scopeNames = { once: 'Once', run: 'One run', always: 'Always' };

const canRevoke = ({ tenant, user }) => session.permissions.administer ||
  (session.permissions.resolve_own && tenant === session.user_tenant && user === session.user);

export function renderGrantsPage({ query, signal }) {
  async function revokeGrant({ id, description, ...owner }) {
    const message = ['This grant of ', h('strong', formatOwner(owner)), ' will stop covering ', h('strong', description), '.'];
    if (!(await askConfirmation({ title: 'Revoke this grant?', message, verb: 'Revoke', tone: 'danger' }))) return;
    await sendAuthenticated(`grants/${id}`, { method: 'DELETE' });
    showToast('good', 'Revoked the grant.');
    reload();
  }

  const renderRow = (grant) => h('tr',
    h('td.lead.coverage', renderLongText(capitalize(grant.description), escapeToNodes, 300), h('code.aside', grant.id)),
    h('td', renderScope(grant)),
    renderCell('Source', capitalize(grant.source), h('span.aside', ` by ${grant.granted_by}`)),
    renderCell('Tenant', formatOwner(grant)),
    renderCell('Granted', renderTime(grant.created_at)),
    h('td.end', canRevoke(grant) && renderButton('.small.danger.revoke', {}, () => revokeGrant(grant), 'Revoke')));

  const { nodes, reload } = createPagedList({
    query, signal, path: 'grants', endpoint: 'grants', noun: 'grant', columns: ['Covers', 'Scope', 'Source', 'Tenant', 'Granted', ''], renderRow,
    inputs: [['search', 'Search by destination, tool, user or id']], hasOwnerSelects: true,
    selects: [['scope', 'Scope', [['', 'Any scope'], ...Object.entries(scopeNames)]]],
    renderEmpty: () => renderEmptyState('bookmark', 'No grants', 'A user’s prompt, an agent’s declared intent or an approval creates a grant.'),
    // No event is emitted when a run ends and its grants expire, so the polling interval is short.
    refreshOptions: { topics: ['ApprovalResolved', 'GrantCreated'], intervalMs: 10_000 },
  });
  return [renderPageHeader('Grants', 'What tainted runs may do without approval, newest first.'), nodes];
}

const renderScope = ({ scope, run_id: runID, remaining_uses: remainingUses }) => h('span.scope',
  renderBadge(scope === 'always' ? 'taint' : 'plain', scopeNames[scope]),
  runID && renderRunLink(runID),
  scope !== 'once' && remainingUses !== null && h('span.aside', `${formatCount(remainingUses, 'use')} left`));
