import { h, setChildren } from '../parts/dom.js';
import { askConfirmation, renderButton, showToast } from '../parts/feedback.js';
import { renderField, renderTextInput, showFormDialog } from '../parts/form-dialog.js';
import { capitalize, renderTime } from '../parts/format.js';
import { renderLimitsTabs } from '../parts/limits-tabs.js';
import { createPagedList } from '../parts/paged-list.js';
import { renderBadge, renderCell, renderCode, renderEmptyState, renderPageHeader, renderSelect, renderSetting } from '../parts/widgets.js';
import { getJSON, sendAuthenticated, session } from '../session.js';

const path = 'limits/overrides';

// The parameters of each algorithm, with an example value. A numeric example makes the parameter numeric.
const parametersByAlgorithm = {
  token_bucket: { rate: '100/minute', burst: 20 },
  sliding_window: { limit: 100, window: '1m' },
  quota: { limit: 10_000, period: 'month', time_zone: 'UTC' },
  concurrency: { limit: 10, lease_seconds: 60 },
};

const formatOverridePath = (endpointID, tenant) => `v1/limits/${encodeURIComponent(endpointID)}/tenants/${encodeURIComponent(tenant)}`;

export function renderOverridesPage({ query, signal }) {
  const canAdminister = session.permissions.administer;

  async function setOverride(existing) {
    const endpoints = (await getJSON('console/limits', signal)).endpoints.filter(({ identity }) => identity !== 'anonymous');
    const choices = endpoints.filter(({ endpoint_id: id }) => !existing || id === existing.endpoint_id);
    if (choices.length === 0) throw new Error('No policy in the configuration can have this override.');
    if (!(await showOverrideDialog(choices, existing))) return;
    showToast('good', 'Set the override.');
    list.reload();
  }

  async function deleteOverride({ endpoint_id: endpointID, tenant }) {
    const message = [h('strong', tenant), ' returns to its configured limit under ', renderCode(endpointID), '.'];
    if (!(await askConfirmation({ title: 'Delete this override?', message, verb: 'Delete', tone: 'danger' }))) return;
    await sendAuthenticated(formatOverridePath(endpointID, tenant), { method: 'DELETE' }).finally(list.reload);
    showToast('good', 'Deleted the override.');
  }

  const renderRow = (override) => h('tr',
    h('td.lead', h('strong', override.tenant)),
    renderCell('Policy', renderCode(override.endpoint_id)),
    h('td.wide', h('span.chips', !override.active && renderBadge('taint', 'Ignored'), renderLimits(override.limits)), override.problem && h('div.aside', capitalize(override.problem))),
    renderCell('Updated', renderTime(override.updated_at)),
    h('td.end', canAdminister && h('span.actions',
      renderButton('.small.edit', {}, () => setOverride(override), 'Edit'),
      renderButton('.small.danger.delete', {}, () => deleteOverride(override), 'Delete'))));

  const list = createPagedList({
    query, signal, path, endpoint: 'v1/limits', noun: 'override', columns: ['Tenant', 'Policy', 'Limit', 'Updated', ''], renderRow,
    inputs: [['tenant', 'Exact tenant'], ['endpoint_id', 'Exact policy']],
    actionButton: canAdminister && renderButton('.primary#set-override', {}, () => setOverride(), 'Set override'),
    refreshOptions: { topics: ['LimitOverridden', 'ConfigReloaded'] },
    renderEmpty: () => renderEmptyState('limits', 'No overrides', 'An override raises, lowers or removes one tenant’s limit, or blocks the tenant.'),
  });
  return [
    renderPageHeader('Limits', 'An override changes one tenant’s limit under one policy, without a restart.'),
    renderLimitsTabs(path),
    list.nodes,
  ];
}

function renderLimits(limits) {
  if (limits.blocked) return renderBadge('bad', 'Blocked');
  if (limits.unlimited) return renderBadge('good', 'Unlimited');
  return Object.entries(limits).map(([name, value]) => renderSetting(name, String(value)));
}

// showOverrideDialog resolves to a truthy value if an override was saved. existing may be undefined.
function showOverrideDialog(endpoints, existing) {
  const { blocked, unlimited, ...existingLimits } = existing?.limits ?? {};
  let endpoint = endpoints[0];
  let flag = (blocked && 'blocked') || (unlimited && 'unlimited') || '';
  const parameterFields = h('div.parameters');
  // An active override can have other parameters, such as capacity_micro, which an edit must keep.
  const getExamples = () => ({ ...parametersByAlgorithm[endpoint.algorithm], ...(existing?.active && existingLimits) });
  const displayParameters = () => setChildren(parameterFields, !flag && [
    Object.entries(getExamples()).map(([name, example]) => renderField(renderCode(name),
      renderTextInput(name, { placeholder: `e.g. ${example}`, value: existingLimits[name], ...(typeof example === 'number' && { type: 'number', min: 0 }) }))),
    h('p.aside', `An empty field keeps the policy’s value: ${endpoint.numbers}.`),
  ]);
  const selectEndpoint = (id) => {
    endpoint = endpoints.find((item) => item.endpoint_id === id);
    displayParameters();
  };
  const selectFlag = (value) => {
    flag = value;
    displayParameters();
  };
  displayParameters();
  return showFormDialog({
    title: existing ? 'Edit the override' : 'Set an override', verb: 'Save',
    fields: [
      renderField('Tenant', renderTextInput('tenant', { required: true, value: existing?.tenant, readonly: Boolean(existing) })),
      renderField('Policy', renderSelect('Policy', endpoints.map(({ endpoint_id: id }) => [id, id]), endpoint.endpoint_id, selectEndpoint)),
      renderField('Limit', renderSelect('Limit', [['', 'Custom'], ['unlimited', 'Unlimited'], ['blocked', 'Blocked']], flag, selectFlag)),
      parameterFields,
    ],
    submit({ tenant, ...parameters }) {
      const examples = getExamples();
      const limits = Object.fromEntries(Object.entries(parameters).map(([name, value]) => [name, typeof examples[name] === 'number' ? Number(value) : value]));
      return sendAuthenticated(formatOverridePath(endpoint.endpoint_id, tenant), { method: 'PUT', body: flag ? { [flag]: true } : limits });
    },
  });
}
