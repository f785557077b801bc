import { appendQuery } from '../http.js';
import { startAutoRefresh } from '../live.js';
import { h, setChildren, syncChild } from '../parts/dom.js';
import { askConfirmation, renderButton, showToast } from '../parts/feedback.js';
import { capitalize, renderTime } from '../parts/format.js';
import { renderBadge, renderCell, renderCode, renderEmptyState, renderNotice, renderPageHeader, renderSectionHeader, renderTable, saveFiltersInURL } from '../parts/widgets.js';
import { getJSON, postJSON, sendAuthenticated, session } from '../session.js';

// This tab's session storage records whether the pending sign-in is for the catalogue.
const catalogueKey = 'sentinel.connection-is-catalogue';

const formatPath = (catalogue, ...segments) => appendQuery(['console/connections', ...segments.map(encodeURIComponent)].join('/'), { catalogue });

// The query has server and account if an agent's link opened the page, or server and response after
// the authorization server's redirect.
export function renderConnectionsPage({ query, signal }) {
  const [linkedServer, response] = [query.get('server'), query.get('response')];
  const notice = h('div#connection-notice');
  const sections = [
    session.permissions.resolve_own && { catalogue: false, title: 'Your connections', node: h('div.card#own-connections') },
    session.permissions.administer && { catalogue: true, title: 'Catalogue connections', node: h('div.card#catalogue-connections') },
  ].filter(Boolean);

  const reload = startAutoRefresh(signal, () => Promise.all(sections.map(async ({ catalogue, node }) => {
    const { connections } = await getJSON(formatPath(catalogue), signal);
    syncChild(node, connections, () => renderConnections(connections, catalogue));
  })), { topics: ['ServerSignIn'], intervalMs: 10_000 });

  async function connect(server, catalogue, account) {
    const { url } = await postJSON(formatPath(catalogue, server, 'start'), { account: account ?? '' });
    sessionStorage.setItem(catalogueKey, JSON.stringify(catalogue));
    location.assign(url);
  }

  async function finishConnection() {
    saveFiltersInURL('connections', {}); // removes the authorization code from the history
    const catalogue = JSON.parse(sessionStorage.getItem(catalogueKey));
    sessionStorage.removeItem(catalogueKey);
    try {
      await postJSON(formatPath(catalogue, linkedServer, 'finish'), { response });
      setChildren(notice, renderNotice('good', 'check', 'Connected to ', h('strong', linkedServer), '.'));
      reload();
    } catch (error) {
      setChildren(notice, renderNotice('bad', 'alert', capitalize(error.message)));
    }
  }

  async function disconnect(server, catalogue) {
    const message = ['Sentinel will delete and revoke the tokens for ', h('strong', server), '.'];
    if (!(await askConfirmation({ title: 'Disconnect this server?', message, verb: 'Disconnect', tone: 'danger' }))) return;
    const { revoked } = await (await sendAuthenticated(formatPath(catalogue, server), { method: 'DELETE' })).json();
    showToast('good', revoked ? 'Disconnected.' : 'Disconnected. The authorization server did not confirm the revocation.');
    setChildren(notice);
    reload();
  }

  function renderConnections(connections, catalogue) {
    if (connections.length === 0) return renderEmptyState('link', 'No server requires sign-in', 'A remote tool server appears here once it requires OAuth.');
    return renderTable(['Server', 'Status', 'Scopes', ''], h('tbody', connections.map((connection) => h('tr',
      h('td.lead', h('strong', connection.server),
        !connection.listed && h('div.aside', catalogue ? 'Connect to list its tools.' : 'Its tools appear once an admin has connected the catalogue.')),
      renderCell('Status', renderStatus(connection)),
      renderCell('Scopes', connection.scopes.length > 0 && h('span.chips', connection.scopes.map(renderCode))),
      h('td.end', h('span.actions',
        renderButton('.small.connect', {}, () => connect(connection.server, catalogue), connection.signed_in ? 'Reconnect' : 'Connect'),
        connection.signed_in && renderButton('.small.danger.disconnect', {}, () => disconnect(connection.server, catalogue), 'Disconnect')))))));
  }

  if (linkedServer && response) {
    finishConnection();
  } else if (linkedServer) {
    setChildren(notice, renderNotice('plain', 'info', 'An agent needs your sign-in to ', h('strong', linkedServer), '. ',
      renderButton('.small.primary#connect-linked', {}, () => connect(linkedServer, false, query.get('account')), 'Connect')));
  }
  return [
    renderPageHeader('Connections', 'Sign-ins to tool servers. Each user’s calls use that user’s own token.'),
    notice,
    sections.map(({ title, node }) => [renderSectionHeader(title), node]),
  ];
}

function renderStatus({ signed_in: isSignedIn, signed_in_at: signedInAt, required_scopes: requiredScopes }) {
  if (!isSignedIn) return 'Not connected';
  if (requiredScopes.length > 0) return [renderBadge('taint', 'Needs more scopes'), h('div.aside', requiredScopes.join(' '))];
  return [renderBadge('good', 'Connected'), h('div.aside', renderTime(signedInAt))];
}
