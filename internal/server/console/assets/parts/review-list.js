// The definitions that await review: filters, paging, and approval in bulk.

import { getJSON, postJSON, session } from '../session.js';
import { h, setChildren, syncChildren } from './dom.js';
import { askConfirmation, renderButton, showToast } from './feedback.js';
import { formatCount, formatNumber, shortenID } from './format.js';
import { createPager, matchesSearch, renderFilterSelect, renderSearchInput } from './list-controls.js';
import { createPanel, preserveFocus } from './panel.js';
import { isBulkApprovable, renderPendingDefinition } from './pending-definition.js';
import { renderCode, renderSectionHeader } from './widgets.js';

// The number of definitions in one request, which keeps its body within the server's limits.
const batchSize = 100;
const categories = [['flagged', 'Flagged'], ['changed', 'Changed'], ['added', 'Added'], ['removed', 'Server removed']];

// The key contains the fingerprint, so a definition that changes again leaves the selection.
const getReviewKey = ({ server, kind, name, fingerprint }) => JSON.stringify([server, kind, name, fingerprint]);
const getCategory = ({ reason, status }) => (status === 'removed' ? status : reason);
const getRank = (review) => categories.findIndex(([category]) => category === getCategory(review));

// postReviews sends reviews to the route action, and reports the result.
async function postReviews(action, pastVerb, reviews) {
  let skippedCount = 0;
  for (let start = 0; start < reviews.length; start += batchSize) {
    const definitions = reviews.slice(start, start + batchSize).map(({ server, kind, name, fingerprint }) => ({ server, kind, name, fingerprint }));
    skippedCount += (await postJSON(`console/reviews/${action}`, { definitions })).skipped_count;
  }
  showToast(skippedCount > 0 ? 'bad' : 'good', `${pastVerb} ${formatCount(reviews.length - skippedCount, 'definition')}.`,
    skippedCount > 0 && ` Skipped ${formatNumber(skippedCount)} that changed or left review in the meantime.`);
}

const renderDefinitionList = (reviews) => h('span.definition-list', { tabindex: 0 }, reviews.map(({ server, kind, name, fingerprint }) =>
  h('span', h('span', renderCode(name || kind), h('span.aside', ' of ', server)), h('code.aside', shortenID(fingerprint)))));

async function approveReviews(reviews) {
  const isFlagged = reviews.some(({ findings }) => findings.length > 0);
  const message = [isFlagged && h('strong', 'The scanner flagged this definition. '), 'Agents will read what you approve as trusted text. Only the listed versions are approved.', renderDefinitionList(reviews)];
  if (await askConfirmation({ title: `Approve ${formatCount(reviews.length, 'definition')}?`, message, verb: 'Approve', tone: isFlagged ? 'danger' : 'primary' })) {
    await postReviews('approve', 'Approved', reviews);
  }
}

async function dismissReviews(reviews) {
  const message = ['Nothing is approved. If the server is configured again, its definitions return to review.', renderDefinitionList(reviews)];
  if (await askConfirmation({ title: `Dismiss ${formatCount(reviews.length, 'review')}?`, message, verb: 'Dismiss' })) await postReviews('dismiss', 'Dismissed', reviews);
}

export function renderReviewList(signal, filters, topics) {
  let [reviews, matches] = [[], []];
  const selectedKeys = new Set();
  const isSelected = (review) => selectedKeys.has(getReviewKey(review));
  const listSelected = () => matches.filter((review) => isBulkApprovable(review) && isSelected(review));
  const listRemoved = () => matches.filter(({ status }) => status === 'removed');
  const setSelected = (review, isChecked) => (isChecked ? selectedKeys.add(getReviewKey(review)) : selectedKeys.delete(getReviewKey(review)));
  const runAndReload = (action) => action.finally(panel.reload);
  const setFilter = (changes) => {
    filters.update({ ...changes, review_page: '' });
    displayReviews();
  };
  const toggleAll = () => {
    const isChecked = listSelected().length === 0;
    for (const review of matches.filter(isBulkApprovable)) setSelected(review, isChecked);
    preserveFocus(content, displayReviews);
  };

  const [summary, cards] = [h('span.aside'), h('div.stack')];
  const selectButton = h('button#select-all', { type: 'button', onclick: toggleAll });
  const approveButton = renderButton('.primary#approve-selected', {}, () => runAndReload(approveReviews(listSelected())));
  const dismissButton = renderButton('#dismiss-all', {}, () => runAndReload(dismissReviews(listRemoved())));
  const pager = createPager({ filters, parameter: 'review_page', pageSize: 10, onchange: displayReviews });
  const content = h('div.reviews',
    renderSectionHeader('Definitions to review', summary),
    h('div.filters',
      renderSearchInput('Search definitions', filters.values.review_search, (text) => setFilter({ review_search: text })),
      renderFilterSelect('Reason', [['', 'Any reason'], ...categories], filters.values.reason, (reason) => setFilter({ reason })),
      session.permissions.administer && h('span.actions', dismissButton, selectButton, approveButton)),
    cards, pager.node);

  const renderCard = (review) => renderPendingDefinition(review, {
    onSelect(isChecked) {
      setSelected(review, isChecked);
      displayReviews();
    },
    onApprove: () => runAndReload(approveReviews([review])),
    onDismiss: () => runAndReload(dismissReviews([review])),
  });

  function displayReviews() {
    const { review_search: search, reason } = filters.values;
    matches = reviews.filter((review) => (!reason || getCategory(review) === reason) && matchesSearch(search, review.name || review.kind, review.server));
    const pageItems = pager.selectPage(matches);
    syncChildren(cards, pageItems, renderCard, (review) => getReviewKey(review) + review.status);
    pageItems.forEach((review, i) => {
      const checkbox = cards.children[i].querySelector('.selector input');
      if (checkbox) checkbox.checked = isSelected(review);
    });
    const counts = categories.map(([category, label]) => [reviews.filter((review) => getCategory(review) === category).length, label.toLowerCase()]);
    setChildren(summary, counts.filter(([count]) => count > 0).map(([count, label]) => `${formatNumber(count)} ${label}`).join(' · '));
    const [selectedCount, approvableCount, removedCount] = [listSelected().length, matches.filter(isBulkApprovable).length, listRemoved().length];
    setChildren(selectButton, selectedCount > 0 ? 'Clear selection' : `Select ${formatNumber(approvableCount)} unflagged`);
    setChildren(approveButton, `Approve ${formatNumber(selectedCount)}`);
    setChildren(dismissButton, `Dismiss ${formatNumber(removedCount)}`);
    [selectButton.hidden, approveButton.hidden, dismissButton.hidden] = [approvableCount === 0, selectedCount === 0, removedCount < 2];
    content.hidden = reviews.length === 0;
  }

  const panel = createPanel(signal, {
    content, topics, minIntervalMs: 2000,
    load: () => getJSON('console/reviews', signal),
    display(data) {
      reviews = data.reviews.toSorted((a, b) => getRank(a) - getRank(b));
      displayReviews();
    },
  });
  return panel.node;
}
