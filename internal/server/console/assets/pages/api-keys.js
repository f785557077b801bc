import { h } from '../parts/dom.js';
import { askConfirmation, renderButton, showDialog, showToast } from '../parts/feedback.js';
import { renderField, renderTextInput, showFormDialog } from '../parts/form-dialog.js';
import { renderLimitsTabs } from '../parts/limits-tabs.js';
import { createPagedList } from '../parts/paged-list.js';
import { renderBadge, renderCell, renderCode, renderEmptyState, renderPageHeader } from '../parts/widgets.js';
import { postJSON, sendAuthenticated, session } from '../session.js';

const path = 'limits/keys';

// renderDate includes the year, because a key can be valid for several.
const renderDate = (iso) => h('time', { datetime: iso, title: iso }, new Date(iso).toLocaleDateString('en', { dateStyle: 'medium' }));

export function renderAPIKeysPage({ query, signal }) {
  const canAdminister = session.permissions.administer;

  async function createKey() {
    const created = await showFormDialog({
      title: 'Create an API key', verb: 'Create',
      fields: [
        renderField('Tenant', renderTextInput('tenant', { required: true })),
        renderField('Name (optional)', renderTextInput('name')),
        renderField('Plan (optional)', renderTextInput('plan'), 'A policy that lacks the plan applies its base limit.'),
        renderField('Expires (optional)', renderTextInput('expiresAt', { type: 'datetime-local', max: '9999-01-01T00:00' }), 'In your time zone.'),
      ],
      submit: ({ expiresAt, ...fields }) => postJSON('keys', { ...fields, expires_at: expiresAt && new Date(expiresAt).toISOString() }),
    });
    if (!created) return;
    list.reload();
    await showNewKey(created);
  }

  async function revokeKey({ id, name, tenant }) {
    const message = ['Requests with the key ', renderCode(name || id), ' of ', h('strong', tenant), ' will get 401. This cannot be undone.'];
    if (!(await askConfirmation({ title: 'Revoke this key?', message, verb: 'Revoke', tone: 'danger' }))) return;
    await sendAuthenticated(`keys/${encodeURIComponent(id)}`, { method: 'DELETE' }).finally(list.reload);
    showToast('good', 'Revoked the key.');
  }

  const renderRow = (key) => h('tr',
    h('td.lead', key.name && h('div', h('strong', key.name)), h('code.aside', key.id)),
    renderCell('Tenant', key.tenant),
    renderCell('Plan', key.plan || h('span.aside', 'None')),
    renderCell('Created', renderDate(key.created_at)),
    h('td', h('span.scope', renderKeyStatus(key))),
    h('td.end', canAdminister && !key.revoked_at && renderButton('.small.danger.revoke', {}, () => revokeKey(key), 'Revoke')));

  const list = createPagedList({
    query, signal, path, endpoint: 'keys', noun: 'key', columns: ['Key', 'Tenant', 'Plan', 'Created', 'Status', ''], renderRow,
    inputs: [['search', 'Search by name, id, tenant or plan'], ['tenant', 'Exact tenant']],
    selects: [['include_revoked', 'Revoked keys', [['', 'Hide revoked'], ['true', 'Include revoked']]]],
    actionButton: canAdminister && renderButton('.primary#create-key', {}, createKey, 'Create key'),
    refreshOptions: { topics: ['APIKeyChanged'] },
    renderEmpty: () => renderEmptyState('key', 'No active API keys', 'A key identifies a tenant to each policy that has ', renderCode('identity: api_key'), '.'),
  });
  return [
    renderPageHeader('Limits', 'API keys identify tenants to rate limit policies. Newest first.'),
    renderLimitsTabs(path),
    list.nodes,
  ];
}

function renderKeyStatus({ revoked_at: revokedAt, expires_at: expiresAt }) {
  if (revokedAt) return [renderBadge('bad', 'Revoked'), h('span.aside', renderDate(revokedAt))];
  const isExpired = new Date(expiresAt) <= new Date();
  return [isExpired ? renderBadge('taint', 'Expired') : renderBadge('good', 'Active'), expiresAt && h('span.aside', !isExpired && 'until ', renderDate(expiresAt))];
}

function showNewKey({ key, tenant }) {
  const copyButton = renderButton('', {}, async () => {
    await navigator.clipboard.writeText(key);
    copyButton.textContent = 'Copied';
  }, 'Copy');
  return showDialog('Copy the key now', (close) => [
    h('p', 'This key of ', h('strong', tenant), ' is shown only once. Sentinel stores only its hash.'),
    h('code.new-key', key),
    // The clipboard API exists only on HTTPS and loopback origins.
    h('div.actions', isSecureContext && copyButton, h('button.primary#close-key', { onclick: close }, 'Done')),
  ]);
}
