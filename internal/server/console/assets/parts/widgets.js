// Components that several pages share. A tone is a colour class: good, bad, waiting, taint or plain.

import { appendQuery } from '../http.js';
import { getJSON, session } from '../session.js';
import { h, setChildren } from './dom.js';
import { formatCount, formatNumber, shortenID } from './format.js';
import { renderIcon } from './icons.js';
import { escapeToNodes, escapeToString } from './text.js';

export const renderCode = (text) => h('code', text);

export const renderBadge = (tone, ...children) => h(`span.badge.${tone}`, children);

// renderSetting renders a name and its value, or nothing if value is empty.
export const renderSetting = (name, value) => value && h('span.chip', `${name} `, renderCode(value));

export const renderNotice = (tone, iconName, ...children) => h(`div.notice.${tone}`, renderIcon(iconName), h('div', children));

export const renderPageHeader = (title, summary, ...actions) =>
  h('header.page-header', h('div', h('h1', title), h('p', summary)), h('div.actions', actions));

export const renderSectionHeader = (title, ...rest) => h('div.section-header', h('h2', title), rest);

export const renderEmptyState = (iconName, title, ...message) => h('div.empty', h('span.empty-icon', renderIcon(iconName)), h('h2', title), h('p', message));

// renderFields renders [term, value] pairs, and omits those without a value.
export const renderFields = (...pairs) =>
  h('dl.facts', pairs.filter(([, value]) => value && value.length !== 0).map(([term, value]) => h('div', h('dt', term), h('dd', value))));

export const renderTable = (columns, body) => h('table', h('thead', h('tr', columns.map((name) => h('th', { scope: 'col' }, name)))), body);

// renderCell renders a table cell. label is the column name, which narrow screens show when the table
// is stacked.
export const renderCell = (label, ...children) => h('td', { 'data-label': label }, children);

export const renderRunLink = (runID, params = {}, message = renderCode(shortenID(runID))) =>
  session.permissions.read_runs ? h('a', { href: appendQuery(`#/runs/${runID}`, params) }, message) : message;

export const renderLabels = (names) => h('span.chips', names.map((name) => h(name === 'RETRIEVED_CONTENT' ? 'code.chip.taint' : 'code.chip', name)));

export function renderSelect(label, choices, selected, onchange) {
  const options = choices.map(([value, message]) => h('option', { value, selected: value === selected }, escapeToString(message)));
  return h('select', { 'aria-label': label, onchange: (event) => onchange(event.target.value) }, options);
}

// renderTenantSelect renders a tenant filter for the operator, if there are several tenants. The
// option `all` is the label of the "all tenants" entry. If `all` is unset, the default tenant is
// selected, or else the first tenant.
export function renderTenantSelect(signal, { selected, all, onchange }) {
  const slot = h('span.slot');
  if (session.tenant || !session.permissions.read_runs) return slot;
  getJSON('tenants', signal).then(({ tenants }) => {
    const names = [...new Set([...tenants.map(({ tenant }) => tenant), selected])].filter(Boolean);
    const choices = names.map((name) => [name, all ? name : `Policy of ${name}`]);
    if (names.length > 1 || selected) setChildren(slot, renderSelect('Tenant', all ? [['', all], ...choices] : choices, selected || (all ? '' : 'default'), onchange));
    if (!all && !selected && names.length > 0 && !names.includes('default')) onchange(names[0]);
  }, () => {}); // the page's main request reports the failure
  return slot;
}

// renderLongText renders text in chunks, because rendering megabytes at once would freeze the tab. It
// shows the number of remaining characters, so that truncation is visible.
export function renderLongText(text, render = (part) => escapeToNodes(part, true), initialLength = 4000) {
  const container = h('div.long-text');
  const moreButton = h('button.more', { type: 'button', onclick: () => appendChunk(50_000) });
  let end = 0;
  const appendChunk = (length) => {
    const start = end;
    end += length + (text.codePointAt(end + length - 1) > 0xffff ? 1 : 0);
    container.append(render(text.slice(start, end)));
    moreButton.hidden = end >= text.length;
    setChildren(moreButton, !moreButton.hidden && `${formatCount(text.length - end, 'more character')} not shown`);
  };
  appendChunk(initialLength);
  return [container, moreButton];
}

// saveFiltersInURL writes params to the URL fragment without navigating.
export const saveFiltersInURL = (path, params) => history.replaceState(null, '', appendQuery(`#/${path}`, params));

export const renderBackLink = (path, message) => h('a.back', { href: `#/${path}` }, renderIcon('back'), message);

// renderGauge shows used as a fraction of limit. A limit of zero means unlimited.
export function renderGauge(name, { used, limit }) {
  if (limit === 0) return h('span.aside', 'No limit');
  return h('span.gauge',
    h('span', formatNumber(used), h('span.aside', ` of ${formatNumber(limit)}`)),
    h(`progress.${used >= limit ? 'bad' : used >= 0.8 * limit ? 'taint' : 'waiting'}`, { value: used, max: limit, 'aria-label': name }));
}
