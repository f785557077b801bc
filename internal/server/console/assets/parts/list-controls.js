// Filters and pagers whose state is in the URL.

import { h, setChildren } from './dom.js';
import { formatNumber } from './format.js';
import { preserveFocus } from './panel.js';
import { renderSelect, saveFiltersInURL } from './widgets.js';

// createFilters returns {values, update}. values has the parameters of query, and update(changes)
// changes them and the URL of the page at path.
export function createFilters(path, query) {
  const values = Object.fromEntries(query);
  return { values, update: (changes) => saveFiltersInURL(path, Object.assign(values, changes)) };
}

export const renderSearchInput = (label, value, oninput) => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, value, maxlength: 200, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
  oninput: (event) => oninput(event.target.value.trim()),
});

// renderFilterSelect adds selected to choices if it is missing, so that the control shows the filter of
// an old URL.
export function renderFilterSelect(label, choices, selected, onchange) {
  const isMissing = selected && !choices.some(([value]) => value === selected);
  return renderSelect(label, isMissing ? [...choices, [selected, selected]] : choices, selected ?? '', onchange);
}

// matchesSearch reports whether one of texts contains search, ignoring case.
export const matchesSearch = (search, ...texts) => !search || texts.some((text) => text?.toLowerCase().includes(search.toLowerCase()));

// createPager returns {node, selectPage}. selectPage(items) returns the page of items that the filter
// parameter selects, and updates node. onchange is called after the page number changes.
export function createPager({ filters, parameter, pageSize, onchange }) {
  let pageIndex = 0;
  const renderStepButton = (message, step) => h('button.small', { type: 'button', onclick() {
    filters.update({ [parameter]: pageIndex + step > 0 ? String(pageIndex + step + 1) : '' });
    preserveFocus(node, onchange);
    node.closest('section').scrollIntoView();
  } }, message);
  const [summary, previousButton, nextButton] = [h('span'), renderStepButton('Previous', -1), renderStepButton('Next', 1)];
  const node = h('footer.pager', summary, h('span.actions', previousButton, nextButton));
  function selectPage(items) {
    const lastIndex = Math.max(0, Math.ceil(items.length / pageSize) - 1);
    pageIndex = Math.min(lastIndex, Math.max(0, (Number.parseInt(filters.values[parameter], 10) || 1) - 1));
    const start = pageIndex * pageSize;
    const pageItems = items.slice(start, start + pageSize);
    setChildren(summary, items.length === 0 ? 'Nothing matches the filters.' : `${formatNumber(start + 1)}–${formatNumber(start + pageItems.length)} of ${formatNumber(items.length)}`);
    [previousButton.disabled, nextButton.disabled] = [pageIndex === 0, pageIndex === lastIndex];
    node.hidden = lastIndex === 0 && items.length > 0;
    return pageItems;
  }
  return { node, selectPage };
}
