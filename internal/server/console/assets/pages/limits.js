import { appendQuery } from '../http.js';
import { renderChart, sumValues } from '../parts/chart.js';
import { h, setChildren, syncChild, syncChildren } from '../parts/dom.js';
import { formatCount, formatNumber } from '../parts/format.js';
import { renderLimitsTabs } from '../parts/limits-tabs.js';
import { createFilters, createPager, matchesSearch, renderFilterSelect, renderSearchInput } from '../parts/list-controls.js';
import { createPanel } from '../parts/panel.js';
import { renderQuotaLookup } from '../parts/quota-lookup.js';
import { renderBadge, renderCell, renderCode, renderEmptyState, renderGauge, renderNotice, renderPageHeader, renderSectionHeader, renderSelect, renderTable } from '../parts/widgets.js';
import { getJSON, session } from '../session.js';
import { renderAPIKeysPage } from './api-keys.js';
import { renderOverridesPage } from './overrides.js';

const resourceLimitNames = { requests: 'Requests a minute', runs: 'Active runs', sessions: 'MCP sessions', subscribers: 'Subscribers', approvals: 'Open approvals' };

export function renderLimitsPage(route) {
  if (session.operator && route.id === 'keys') return renderAPIKeysPage(route);
  if (session.operator && route.id === 'overrides') return renderOverridesPage(route);
  const filters = createFilters('limits', route.query);
  return [
    renderPageHeader('Limits', session.operator ? 'What was allowed and denied, and how near each tenant is to its limits.' : 'How near you are to your limits.'),
    renderLimitsTabs('limits'),
    session.operator && [renderCounterStatus(route.signal), renderDecisions(route.signal, filters)],
    renderUsage(route.signal, filters),
  ];
}

const breakerStates = {
  closed: ['good', 'Closed', 'Redis decides each request.'],
  open: ['bad', 'Open', 'Redis is failing, so each endpoint’s fail mode applies.'],
  half_open: ['taint', 'Half open', 'One probe request is testing whether Redis has recovered.'],
};

function renderCounterStatus(signal) {
  const content = h('div');
  const load = () => getJSON('console/limits/counters', signal);
  return createPanel(signal, { content, load, intervalMs: 3000, display: (status) => syncChild(content, status, renderTiles) }).node;
}

function renderTiles({ redis, available, breaker }) {
  const renderTile = (name, value, message) => h('div.card.padded.tile', h('h2', name), h('p.figure', value), h('p.aside', message));
  const [tone, state, meaning] = redis ? breakerStates[breaker] : ['plain', 'Not in use', 'It applies only to Redis.'];
  return h('div.tiles',
    redis ? renderTile('Counters', h(`span.state.${available ? 'good' : 'bad'}`, 'Redis'), available ? 'Shared by all replicas.' : 'Not responding.')
      : renderTile('Counters', 'In memory', 'Each process has its own counters.'),
    renderTile('Circuit breaker', h(redis ? `span.state.${tone}#breaker` : 'span', state), available || breaker !== 'closed' ? meaning : 'It opens after further failures.'));
}

// compareEndpoints sorts by unavailable, then denied, then allowed requests, highest first.
const compareEndpoints = (a, b) => ['unavailable', 'denied', 'allowed'].map((outcome) => sumValues(b.bars[outcome]) - sumValues(a.bars[outcome])).find(Boolean) ?? 0;

function renderDecisions(signal, filters) {
  let limits;
  const [lookupSlot, rejections, charts] = [h('div.slot'), h('div.slot'), h('div.charts')];
  const pager = createPager({ filters, parameter: 'page', pageSize: 6, onchange: displayCharts });
  const setFilter = (changes) => {
    filters.update({ ...changes, page: '' });
    displayCharts();
  };
  const setSteps = (steps) => {
    filters.update({ steps });
    panel.reload();
  };

  function displayCharts() {
    const { endpoints, tools, bars, bar_seconds: barSeconds } = limits;
    const { search, outcome } = filters.values;
    const toolChart = { tools, bars: { denied: tools.DENY, allowed: tools.ALLOW } };
    const matches = [toolChart, ...endpoints]
      .filter((chart) => matchesSearch(search, chart.endpoint_id ?? 'Tool calls') && (!outcome || sumValues(chart.bars[outcome]) > 0))
      .sort(compareEndpoints);
    const pageItems = pager.selectPage(matches).map((chart) => ({ ...chart, scale: { bars, bar_seconds: barSeconds } }));
    syncChildren(charts, endpoints.length === 0 ? [...pageItems, {}] : pageItems, renderChartCard);
  }

  const panel = createPanel(signal, {
    intervalMs: 5000,
    content: [lookupSlot, h('section.decisions',
      renderSectionHeader('Decisions', h('span.aside', 'As counted by this process, most rejections first')),
      h('div.filters',
        renderSearchInput('Search endpoints', filters.values.search, (search) => setFilter({ search })),
        renderFilterSelect('Outcome', [['', 'Any outcome'], ['denied', 'With denials'], ['unavailable', 'With 503s']], filters.values.outcome, (outcome) => setFilter({ outcome })),
        renderSelect('Period', [['', 'Last 10 minutes'], ['6', 'Last hour']], filters.values.steps ?? '', setSteps)),
      rejections, charts, pager.node)],
    load: () => getJSON(appendQuery('console/limits', { steps: filters.values.steps }), signal),
    display(data) {
      limits = data;
      const collectDistinct = (field) => [...new Set(data.endpoints.flatMap((endpoint) => endpoint[field]))].sort();
      const form = { keyParts: collectDistinct('key_parts'), plans: collectDistinct('plans') };
      const hasOnlyGlobalKeys = form.keyParts.length === 0;
      syncChildren(lookupSlot, data.endpoints.length > 0 ? [hasOnlyGlobalKeys ? { ...form, keyParts: ['tenant'] } : form] : [], renderQuotaLookup);
      setChildren(rejections, renderRejections(data.refusals));
      displayCharts();
    },
  });
  return panel.node;
}

function renderRejections(barsByLimit) {
  const exceeded = Object.entries(barsByLimit).filter(([, bars]) => sumValues(bars) > 0);
  return exceeded.length > 0 && renderNotice('taint', 'alert', h('strong', 'Rejected by a resource limit in this period'),
    exceeded.map(([limitName, bars]) => h('span.exceeded', renderCode(limitName), ` ${formatNumber(sumValues(bars))}`)));
}

function renderChartCard({ tools, scale, endpoint_id: id, numbers, identity, key, fail_mode: failMode, shadow, bars }) {
  const renderCard = (title, message, series) => h('article.card.padded', h('h3', title), h('p.aside', message), renderChart(series, scale));
  if (tools) {
    return renderCard('Tool calls', 'All agents, through the gateway', [
      { name: 'allowed', tone: 'good', values: tools.ALLOW },
      { name: 'required approval', tone: 'waiting', values: tools.ASK },
      { name: 'denied', tone: 'bad', values: tools.DENY },
    ]);
  }
  if (!id) return h('div.card', renderEmptyState('limits', 'No rate limits', 'Each endpoint under ', renderCode('policies'), ' in the configuration gets a chart here.'));
  const message = [numbers, identity === 'anonymous' ? 'by address' : `by ${key}`, failMode.replace('fail_', 'fails ')];
  return renderCard([renderCode(id), shadow && [' ', renderBadge('taint', 'Shadow')]], message.join(' · '), [
    { name: 'allowed', tone: 'good', values: bars.allowed },
    { name: shadow ? 'would be denied' : 'denied', tone: shadow ? 'taint' : 'bad', values: bars.denied },
    ...(sumValues(bars.unavailable) > 0 ? [{ name: shadow ? 'would be unavailable' : 'unavailable (503)', tone: 'waiting', values: bars.unavailable }] : []),
  ]);
}

// getPeakUsage returns the highest fraction of a resource limit that tenant uses.
const getPeakUsage = (tenant) => Math.max(...Object.keys(resourceLimitNames).map((key) => tenant[key].limit && tenant[key].used / tenant[key].limit));

function renderUsage(signal, filters) {
  let tenants = [];
  const [note, rows] = [h('span.aside'), h('tbody')];
  const displayRows = () => syncChildren(rows, pager.selectPage(tenants), renderUsageRow);
  const pager = createPager({ filters, parameter: 'tenant_page', pageSize: 10, onchange: displayRows });
  const content = h('div', renderSectionHeader('Resource limits', note), h('div.card.usage', renderTable(['Tenant', ...Object.values(resourceLimitNames)], rows), pager.node));
  return createPanel(signal, {
    content, intervalMs: 5000,
    load: () => getJSON('console/usage', signal),
    display(usage) {
      tenants = usage.tenants.toSorted((a, b) => getPeakUsage(b) - getPeakUsage(a));
      setChildren(note, usage.truncated && `The first ${formatCount(tenants.length, 'tenant')} by name. `,
        usage.has_local_counts && renderBadge('taint', 'Redis is down: local request counts'));
      displayRows();
      content.hidden = tenants.length === 0;
    },
  }).node;
}

const renderUsageRow = (tenant) => h('tr', h('td.lead', h('strong', tenant.tenant)), Object.entries(resourceLimitNames).map(([key, name]) => renderCell(name, renderGauge(name, tenant[key]))));
