import { h, syncChildren } from '../parts/dom.js';
import { formatCount, renderTime } from '../parts/format.js';
import { createFilters } from '../parts/list-controls.js';
import { createPanel } from '../parts/panel.js';
import { renderReviewList } from '../parts/review-list.js';
import { renderToolList } from '../parts/tool-list.js';
import { renderCode, renderEmptyState, renderPageHeader, renderSectionHeader } from '../parts/widgets.js';
import { getJSON, session } from '../session.js';

const topics = ['CatalogueChanged', 'PolicyChanged', 'PolicyDeleted', 'ConfigReloaded'];

// The states of a server, in sort order. A server has the first that it matches.
const serverStates = [
  ['bad', 'Down', (server) => !server.up && server.last_error && !server.sign_in_required],
  ['waiting', 'Awaits sign-in', (server) => server.sign_in_required],
  ['plain', 'Starting', (server) => !server.up],
  ['good', 'Up', () => true],
];

const findStateIndex = (server) => serverStates.findIndex(([, , matches]) => matches(server));

export function renderToolsPage({ query, signal }) {
  const filters = createFilters('tools', query);
  return [
    renderPageHeader('Tools', 'Definitions are pinned when first seen. One that changes, or looks poisoned, is listed for your review.'),
    renderServerList(signal),
    session.operator && renderReviewList(signal, filters, topics),
    renderToolList(signal, filters, topics),
  ];
}

function renderServerList(signal) {
  const cards = h('div.servers');
  const list = h('div', renderSectionHeader('Servers'), cards);
  const emptyState = h('div.card', renderEmptyState('tools', 'No tool servers', 'List them under ', renderCode('servers'), ' in the configuration, or run ', renderCode('sentinel serve -- COMMAND'), '.'));
  return createPanel(signal, {
    content: [list, emptyState], topics, intervalMs: 4000, minIntervalMs: 2000,
    load: () => getJSON('downstream', signal),
    display({ servers, tools }) {
      const toolsByServer = Map.groupBy(tools, (tool) => tool.server);
      const sorted = servers.toSorted((a, b) => findStateIndex(a) - findStateIndex(b));
      syncChildren(cards, sorted.map((server) => ({ ...server, toolCount: toolsByServer.get(server.name)?.length ?? 0 })), renderServerCard);
      [list.hidden, emptyState.hidden] = [servers.length === 0, servers.length > 0];
    },
  }).node;
}

function renderServerCard(server) {
  const [tone, statusText] = serverStates[findStateIndex(server)];
  const notes = [formatCount(server.toolCount, 'tool'), server.transport, server.protocol_version && `MCP ${server.protocol_version}`,
    server.shared && 'shared', server.restarts > 0 && formatCount(server.restarts, 'restart')];
  return h('article.card.padded.server',
    h('div.line', h('h3', server.name), h(`span.state.${tone}`, statusText)),
    h('p.aside', notes.filter(Boolean).join(' · ')),
    server.last_error && (tone === 'bad' ? h('p.failure', 'Cause: ', server.last_error) : h('p.aside', 'Last error: ', server.last_error)),
    server.checked_at && h('p.aside', 'Checked at ', renderTime(server.checked_at)));
}
