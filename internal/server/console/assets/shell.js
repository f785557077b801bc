// The page layout, and routing by URL fragment.

import { liveState, loadErrors, subscribe } from './live.js';
import { renderApprovalsPage } from './pages/approvals.js';
import { renderConnectionsPage } from './pages/connections.js';
import { renderGrantsPage } from './pages/grants.js';
import { renderLimitsPage } from './pages/limits.js';
import { renderObserveBanner, renderObservePage } from './pages/observe.js';
import { renderRunPage } from './pages/run.js';
import { renderRunsPage } from './pages/runs.js';
import { renderToolsPage } from './pages/tools.js';
import { renderUsersPage } from './pages/users.js';
import { h, setChildren, syncChild } from './parts/dom.js';
import { renderButton, toastContainer } from './parts/feedback.js';
import { capitalize } from './parts/format.js';
import { renderIcon, renderLogo } from './parts/icons.js';
import { renderNotice } from './parts/widgets.js';
import { session, signOut } from './session.js';

const permissions = session?.permissions ?? {};
const canResolve = permissions.resolve || permissions.resolve_own;

// A page function takes {id, query, signal} and returns its content. signal aborts on navigation.
const sections = [
  { path: 'approvals', title: 'Approvals', page: renderApprovalsPage, isVisible: canResolve },
  { path: 'runs', title: 'Runs', page: (route) => (route.id ? renderRunPage(route) : renderRunsPage(route)), isVisible: permissions.read_runs },
  { path: 'tools', title: 'Tools', page: renderToolsPage, isVisible: permissions.read },
  { path: 'limits', title: 'Limits', page: renderLimitsPage, isVisible: permissions.read },
  { path: 'grants', title: 'Grants', iconName: 'bookmark', page: renderGrantsPage, isVisible: session?.operator || permissions.resolve_own },
  { path: 'users', title: 'Users', iconName: 'person', page: renderUsersPage, isVisible: session?.operator },
  { path: 'observe', title: 'Observe', iconName: 'eye', page: renderObservePage, isVisible: session?.operator },
  { path: 'connections', title: 'Connections', iconName: 'link', page: renderConnectionsPage, isVisible: permissions.resolve_own || permissions.administer },
];

function renderIdentity({ user, user_tenant: tenant, roles }) {
  if (roles.includes('tenant')) return [h('strong', user || tenant), h('span', user ? `${tenant}, read-only` : 'Tenant, read-only')];
  if (!user) return [h('strong', 'Operator'), h('span', 'All tenants')];
  return [h('strong', { title: user }, user), h('span', capitalize(roles.filter((role) => role !== 'user').join(', ')) || tenant)];
}

export function renderShell(body) {
  const links = sections.filter((section) => section.isVisible).map((section) => {
    const count = h('span.count');
    return { ...section, count, node: h('a', { href: `#/${section.path}` }, renderIcon(section.iconName ?? section.path), h('span', section.title), count) };
  });
  // At phone width, the button shows the links that do not fit in one row.
  const menuButton = h('button#menu', { 'aria-expanded': 'false', onclick: () => (menuButton.ariaExpanded = String(menuButton.ariaExpanded !== 'true')) }, renderIcon('menu'), 'More');
  const status = h('p.status', { role: 'status' });
  const errorBanner = h('div.problem', { role: 'alert' });
  const main = h('main', { tabindex: -1 });
  setChildren(body, h('div.shell',
    h('button.skip', { onclick: () => main.focus() }, 'Skip to content'),
    h('header.sidebar',
      h('div.brand', renderLogo(), 'Sentinel'),
      h('nav', { 'aria-label': 'Sections' }, links.map((link) => link.node), menuButton),
      status,
      h('div.account',
        h('div.identity', renderIdentity(session)),
        renderButton('.quiet.square#sign-out', { title: 'Sign out', 'aria-label': 'Sign out' }, signOut, renderIcon('signOut')))),
    h('div.content', errorBanner, renderObserveBanner(), main),
    toastContainer));

  let current, pageAbort;
  const renderProblem = () => {
    const message = [...loadErrors.values()][0]?.message ?? (current.path === 'approvals' && liveState.pollError);
    syncChild(errorBanner, message, () => (message ? renderNotice('bad', 'alert', h('strong', 'This page may be out of date. '), message) : h('span')));
  };
  const renderState = () => {
    renderProblem();
    const counts = { approvals: liveState.approvals?.length, tools: liveState.withheld };
    for (const link of links) link.count.textContent = counts[link.path] || '';
    document.title = `${counts.approvals ? `(${counts.approvals}) ` : ''}${current.title} · Sentinel`;
    const statusText = liveState.online ? 'Live' : 'Reconnecting';
    if (status.textContent !== statusText) status.textContent = statusText;
    status.classList.toggle('offline', !liveState.online);
  };
  const renderPage = () => {
    const [path, query] = location.hash.split('?');
    const [, section, id] = path.split('/');
    current = links.find((link) => link.path === section) ?? links[0];
    for (const link of links) link.node.ariaCurrent = link === current ? 'page' : null;
    pageAbort?.abort();
    pageAbort = new AbortController();
    menuButton.ariaExpanded = 'false';
    setChildren(main, current.page({ id, query: new URLSearchParams(query), signal: pageAbort.signal }));
    renderState();
  };
  subscribe('state', renderState);
  subscribe('problem', renderProblem);
  addEventListener('hashchange', () => {
    renderPage();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  renderPage();
}
