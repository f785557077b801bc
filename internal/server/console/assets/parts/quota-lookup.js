// Shows what a caller's next request would get on each route and under each policy, and resets buckets.

import { postJSON, session } from '../session.js';
import { h, setChildren } from './dom.js';
import { askConfirmation, renderButton, showToast } from './feedback.js';
import { readFormValues, renderField, renderTextInput } from './form-dialog.js';
import { capitalize, formatCount, formatDuration, formatNumber, renderTime } from './format.js';
import { renderIcon } from './icons.js';
import { preserveFocus } from './panel.js';
import { renderBadge, renderCode, renderGauge, renderNotice, renderSectionHeader, renderSelect, renderTable } from './widgets.js';

const partLabels = { tenant: 'Tenant, API key or key id', address: 'IP address', cookie: 'Cookie' };
const rejections = { blocked: '403 Blocked', address_denied: '403 Address denied', invalid_key: '401 Key revoked or expired', limited: '429 Denied' };

// renderQuotaLookup renders the form. keyParts and plans are those of all policies.
export function renderQuotaLookup({ keyParts, plans }) {
  const resultPanel = h('div.quota', { role: 'status' });
  let plan = '';
  let latestQuery;

  async function displayReport(query) {
    latestQuery = query;
    let content;
    try {
      content = renderReport(await postJSON('console/limits/look', query), (...args) => resetBucket(query, ...args));
    } catch (error) {
      content = renderNotice('bad', 'alert', capitalize(error.message), error.status === 503 && '. Each policy’s fail mode decides its requests.');
    }
    if (query === latestQuery) preserveFocus(section, () => setChildren(resultPanel, content));
  }

  async function resetBucket(query, endpointID, { subject, global: isGlobal }) {
    const owner = isGlobal ? 'Every caller' : renderCode(subject.tenant ?? subject.address ?? 'This cookie');
    const message = [owner, ' gets the full quota of this bucket of ', renderCode(endpointID), ' again.'];
    if (!(await askConfirmation({ title: 'Reset this quota?', message, verb: 'Reset', tone: 'danger' }))) return;
    const { changed } = await postJSON('console/limits/reset', { endpoint_id: endpointID, ...subject });
    showToast(changed ? 'good' : 'plain', changed ? 'The quota was reset.' : 'Nothing changed: the bucket had no usage.');
    await displayReport(query);
  }

  function onsubmit(event) {
    event.preventDefault();
    const values = readFormValues(event.target);
    if (Object.keys(values).length > 0) displayReport({ values, plan });
    else setChildren(resultPanel, renderNotice('plain', 'info', 'Enter at least one value.'));
  }

  const parts = [...new Set([...Object.keys(partLabels).filter((part) => keyParts.includes(part)), ...keyParts])];
  const section = h('section',
    renderSectionHeader('Look up a caller'),
    h('div.card.lookup',
      h('form.padded', { onsubmit },
        parts.map((part) => renderField(partLabels[part] ?? renderCode(part), renderTextInput(part))),
        plans.length > 0 && renderField('Plan', renderSelect('Plan', [['', 'Unknown'], ...plans.map((name) => [name, name])], '', (name) => (plan = name))),
        h('button', renderIcon('search'), 'Look up')),
      resultPanel));
  return section;
}

function getRank({ outcome, shadowed, buckets }) {
  if (outcome !== 'allowed') return 0;
  if (shadowed) return 1;
  return buckets.some(({ used, override }) => used > 0 || override) ? 2 : 3;
}

function renderReport({ recorded, predictions, api_key: apiKey }, resetBucket) {
  const sorted = predictions.toSorted((a, b) => getRank(a) - getRank(b));
  const renderRows = (rows) => renderTable(['Route or policy', 'Next request', 'Used', ''], h('tbody', rows.map((row) => renderPrediction(row, resetBucket))));
  const [notable, others] = [sorted.filter((row) => getRank(row) < 3), sorted.filter((row) => getRank(row) === 3)];
  const missingParts = [...new Set(predictions.flatMap((row) => row.missing_parts))];
  return [
    !recorded && renderNotice('taint', 'info', h('strong', 'Nothing recorded for this caller. '), 'It has no usage, override or API key. Check the spelling',
      missingParts.length > 0 && [', or add ', renderCode(missingParts.join(', '))], '.'),
    h('p.aside', 'As of ', renderTime(new Date().toISOString()),
      apiKey && [' · key ', renderCode(apiKey.name || apiKey.id), ' of the tenant ', h('strong', apiKey.tenant)]),
    notable.length > 0 && renderRows(notable),
    others.length > 0 && h('details', { open: recorded && others.length <= 5 },
      h('summary', `${formatCount(others.length, 'other result')} without a denial`), renderRows(others)),
  ];
}

function renderOutcome({ route, outcome, shadowed, endpoint_id: endpointID, retry_after_ms: retryAfterMs, missing_parts: missingParts }) {
  if (outcome !== 'allowed') {
    return [h('span.state.bad', rejections[outcome]), h('div.aside',
      outcome === 'limited' && (retryAfterMs > 0 ? `Allowed in ${formatDuration(retryAfterMs)}` : 'Waiting does not help'),
      route && endpointID && [outcome === 'limited' && ' · ', 'by ', renderCode(endpointID)])];
  }
  return [
    missingParts.length > 0 ? h('span.state.plain', 'Depends on ', renderCode(missingParts.join(', '))) : h('span.state.good', 'Allowed'),
    shadowed && h('div.aside', 'A shadow policy would deny it.'),
  ];
}

function renderBucket({ subject, rule, override, global: isGlobal, used, limit, reset_ms: resetMs }) {
  const notes = [subject.cookie && 'cookie', subject.address && 'address', isGlobal && 'shared by all callers', rule, used > 0 && resetMs > 0 && `full in ${formatDuration(resetMs)}`];
  return h('div.bucket', limit > 0 && renderGauge('Used', { used, limit }), h('div.aside', capitalize(notes.filter(Boolean).join(' · ')), override && [' ', renderBadge('waiting', 'Override')]));
}

function renderPrediction(prediction, resetBucket) {
  const { route, endpoint_id: endpointID, cost, plan, depends_on_plan: dependsOnPlan, buckets } = prediction;
  const planText = dependsOnPlan ? (plan ? `if on the plan ${plan}` : 'if on no plan') : plan && `on the plan ${plan}`;
  const renderResetButton = (bucket) => bucket.used > 0 && renderButton('.small.danger.reset-quota', {}, () => resetBucket(endpointID, bucket),
    'Reset', buckets.length > 1 && (bucket.subject.cookie ? ' cookie' : ' address'));
  return h('tr',
    h('td.lead', renderCode(route ?? endpointID), h('div.aside', route ? `Route, cost ${formatNumber(cost)}` : 'Policy, cost 1', planText && `, ${planText}`)),
    h('td.wide', renderOutcome(prediction)),
    h('td.buckets', buckets.map(renderBucket)),
    h('td.end', session.permissions.administer && buckets.some(({ used }) => used > 0) && h('span.actions', buckets.map(renderResetButton))));
}
