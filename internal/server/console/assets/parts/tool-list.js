// The table of tools and their policy.

import { appendQuery } from '../http.js';
import { getJSON, session } from '../session.js';
import { h, setChildren, syncChild, syncChildren } from './dom.js';
import { formatCount } from './format.js';
import { createPager, matchesSearch, renderFilterSelect, renderSearchInput } from './list-controls.js';
import { createPanel } from './panel.js';
import { renderBadge, renderCell, renderCode, renderLongText, renderSectionHeader, renderSetting, renderTable, renderTenantSelect } from './widgets.js';

const isServedUnapproved = (tool) => tool.unapproved && !tool.withheld;

// The states that a tool can be filtered by, in sort order. A tool sorts by the first that it matches.
const states = [
  ['unapproved', 'Served without approval', isServedUnapproved],
  ['withheld', 'Withheld', (tool) => tool.withheld],
  ['unlisted', 'No policy entry', (tool) => session.operator && !tool.entry],
  ['denied', 'Always denied', (tool) => tool.always_denied],
  ['approval', 'Requires approval', (tool) => !tool.always_denied && tool.asks_once_tainted],
  ['', 'Any state', () => true],
];

const getRank = (tool) => states.findIndex(([, , matches]) => matches(tool));
const getToolKey = ({ server, name }) => JSON.stringify([server, name]);

export function renderToolList(signal, filters, topics) {
  let tools = [];
  const [summary, serverSlot, rows, source] = [h('span.aside'), h('span.slot'), h('tbody'), h('div')];
  const pager = createPager({ filters, parameter: 'page', pageSize: 25, onchange: displayTools });
  const setFilter = (changes) => {
    filters.update({ ...changes, page: '' });
    displayTools();
  };
  const setTenant = (tenant) => {
    filters.update({ tenant });
    panel.reload();
  };
  const content = h('div.tool-list',
    renderSectionHeader('Tools and their policy', summary),
    h('div.filters',
      renderSearchInput('Search tools', filters.values.search, (search) => setFilter({ search })),
      serverSlot,
      renderFilterSelect('State', [states.at(-1), ...states.slice(0, -1)], filters.values.state, (state) => setFilter({ state })),
      renderTenantSelect(signal, { selected: filters.values.tenant ?? '', onchange: setTenant })),
    h('div.card', renderTable(['Tool', 'Server', 'Once tainted', 'Policy'], rows), pager.node, source));

  function displayTools() {
    const { search, server, state = '' } = filters.values;
    const matchesState = states.find(([name]) => name === state)?.[2] ?? (() => false);
    const matches = tools.filter((tool) => (!server || tool.server === server) && matchesState(tool) && matchesSearch(search, tool.name, tool.description));
    syncChildren(rows, pager.selectPage(matches), renderToolRow);
    setChildren(summary, formatCount(tools.length, 'tool'));
  }

  const renderServerSelect = (names) =>
    renderFilterSelect('Server', [['', 'All servers'], ...names.map((name) => [name, name])], filters.values.server, (server) => setFilter({ server }));

  const panel = createPanel(signal, {
    content, topics, intervalMs: 15_000, minIntervalMs: 2000,
    load: () => Promise.all([
      getJSON(appendQuery('downstream', { tenant: filters.values.tenant }), signal),
      session.operator ? getJSON(appendQuery('console/policy', { tenant: filters.values.tenant }), signal) : { tools: [] },
    ]),
    display([downstream, policy]) {
      const details = new Map(policy.tools.map((tool) => [getToolKey(tool), tool]));
      const unapprovedKeys = new Set(downstream.findings.filter(({ kind }) => kind === 'tool').map(getToolKey));
      tools = downstream.tools.map((tool) => ({ ...tool, ...details.get(getToolKey(tool)), unapproved: unapprovedKeys.has(getToolKey(tool)) }));
      tools.sort((a, b) => getRank(a) - getRank(b));
      syncChild(serverSlot, downstream.servers.map(({ name }) => name), renderServerSelect);
      syncChild(source, [policy.policy_version, policy.source], renderPolicySource);
      displayTools();
      content.hidden = tools.length === 0;
    },
  });
  return panel.node;
}

function renderTaintedDecision(tool) {
  if (tool.withheld) return renderBadge('taint', 'Withheld');
  if (tool.always_denied) return renderBadge('bad', 'Always denied');
  if (tool.asks_once_tainted) return renderBadge('waiting', 'Requires approval');
  if (tool.effect === 'write') return renderBadge('waiting', 'Approval if untrusted');
  return tool.effect === 'read' ? renderBadge('good', 'Allowed') : renderBadge('plain', 'Rules decide');
}

function renderPolicyTerms({ effect, trusted_output: trusted, rate_limit: limit, entry }) {
  return [
    renderSetting('effect', effect),
    entry && [
      Object.entries(entry.targets).map(([argument, kind]) => renderSetting('target', `${argument}: ${kind}`)),
      entry.denies.map((id) => renderSetting('deny rule', id)),
      entry.asks.map((id) => renderSetting('ask rule', id)),
      entry.vouches.map((path) => renderSetting('vouches', path)),
      renderSetting('declassifies', entry.declassify),
      entry.arguments && renderSetting('reviewed arguments', entry.arguments.join(', ') || 'none'),
      entry.fetch_only && renderSetting('fetch only', 'true'),
      entry.ignores_secrets && renderSetting('secrets', 'ignore'),
      entry.private_output && renderSetting('output', 'private'),
      renderSetting('preset', entry.ready),
    ],
    trusted && renderSetting('output', 'trusted'),
    renderSetting('rate limit', limit),
    session.operator && !entry && h('span.aside', 'The policy has no entry for it.'),
  ];
}

const renderToolRow = (tool) => h('tr',
  h('td.lead', renderCode(tool.name), isServedUnapproved(tool) && [' ', renderBadge('taint', 'Served without approval')],
    tool.description && h('div.aside', renderLongText(tool.description, undefined, 160))),
  renderCell('Server', tool.server),
  h('td', renderTaintedDecision(tool)),
  h('td.wide', h('span.chips', renderPolicyTerms(tool)), tool.withheld && !tool.unapproved && h('p.aside', 'Withheld: ', tool.withheld)));

function renderPolicySource([version, source]) {
  if (!source) return h('div', version === 0 && h('footer.pager', h('span', 'This is the starter policy. ', renderCode('sentinel scaffold'), ' drafts one of your own.')));
  return h('details.source', h('summary', `The policy as written, version ${version}`), h('div.mono', renderLongText(source.replaceAll('\r\n', '\n'), undefined, 50_000)));
}
