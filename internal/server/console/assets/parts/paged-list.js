// A table with filters that the server applies, and cursor-based paging. Both are kept in the URL.

import { appendQuery } from '../http.js';
import { getJSON } from '../session.js';
import { h, setChildren, syncChild, syncChildren } from './dom.js';
import { formatCount } from './format.js';
import { createFilters, renderFilterSelect, renderSearchInput } from './list-controls.js';
import { createPanel } from './panel.js';
import { renderEmptyState, renderTable, renderTenantSelect } from './widgets.js';

const pageSize = 50;
const searchDelayMs = 250;

// createPagedList returns {nodes, reload} for the page at #/path. endpoint must respond with next_cursor
// and an array under the key `${noun}s`. inputs has [parameter, label] entries, and selects has
// [parameter, label, choices] entries. hasOwnerSelects adds the filters tenant and user. actionButton
// follows the filters.
export function createPagedList({ query, signal, path, endpoint, noun, columns, inputs, selects = [], hasOwnerSelects, actionButton, renderRow, renderEmpty, refreshOptions, onFiltersChange }) {
  const filters = createFilters(path, query);
  const { values } = filters;
  const filterNames = [...inputs, ...selects].map(([name]) => name).concat(hasOwnerSelects ? ['tenant', 'user'] : []);
  const hasFilters = () => filterNames.some((name) => values[name]);
  const formatURL = () => appendQuery(endpoint, { ...values, limit: pageSize });
  const [controls, rows, footer, emptyState] = [h('search.filters'), h('tbody'), h('div'), h('div')];
  const card = h('div.card.list', renderTable(columns, rows), footer);

  const { node, reload } = createPanel(signal, {
    ...refreshOptions,
    content: [card, emptyState],
    async load() {
      const url = formatURL();
      return { url, page: await getJSON(url, signal) };
    },
    display({ url, page: { [`${noun}s`]: items, next_cursor: nextCursor } }) {
      if (url !== formatURL()) return; // applyParams has requested another load
      syncChildren(rows, items, renderRow);
      syncChild(footer, { count: items.length, cursor: values.cursor, nextCursor }, renderPager);
      syncChild(emptyState, hasFilters() || Boolean(values.cursor), (isFiltered) => h('div.card', isFiltered ? renderNoMatch() : renderEmpty()));
      [card.hidden, card.ariaBusy, emptyState.hidden] = [items.length === 0, null, items.length > 0];
    },
  });

  let reloadTimer;
  function applyParams(changes, delayMs = 0) {
    filters.update({ cursor: '', ...changes });
    card.ariaBusy = 'true';
    clearButton.hidden = !hasFilters();
    onFiltersChange?.(values);
    clearTimeout(reloadTimer);
    reloadTimer = setTimeout(reload, delayMs);
  }

  function clearFilters() {
    applyParams(Object.fromEntries(filterNames.map((name) => [name, ''])));
    renderControls();
    controls.querySelector('input').focus();
  }

  function showPage(cursor) {
    applyParams({ cursor });
    scrollTo(0, 0);
  }

  const clearButton = h('button.quiet#clear-filters', { hidden: !hasFilters(), onclick: clearFilters }, 'Clear filters');
  const renderParamSelect = ([name, label, choices]) => renderFilterSelect(label, choices, values[name], (value) => applyParams({ [name]: value }));
  const renderControls = () => setChildren(controls,
    inputs.map(([name, label]) => renderSearchInput(label, values[name], (value) => applyParams({ [name]: value }, searchDelayMs))),
    hasOwnerSelects && [
      renderTenantSelect(signal, { selected: values.tenant, all: 'All tenants', onchange: (tenant) => applyParams({ tenant }) }),
      values.user && renderParamSelect(['user', 'User', [['', 'All users']]]),
    ],
    selects.map(renderParamSelect),
    clearButton,
    h('span.actions', actionButton));
  const renderNoMatch = () => renderEmptyState('search', `No ${noun} matches`, 'Try other filters.', h('button', { onclick: clearFilters }, 'Show all'));
  const renderPager = ({ count, cursor, nextCursor }) => h('footer.pager', h('span', formatCount(count, noun), (cursor || nextCursor) && ' on this page'),
    h('span.actions',
      cursor && h('button.small#first-page', { onclick: () => showPage('') }, 'First page'),
      nextCursor && h('button.small#next-page', { onclick: () => showPage(nextCursor) }, 'Next page')));

  return { nodes: [renderControls(), node], reload };
}
