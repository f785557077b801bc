// The card for a definition that awaits approval, with its diff.

import { session } from '../session.js';
import { renderDefinitionDiff } from './definition-diff.js';
import { h } from './dom.js';
import { renderButton } from './feedback.js';
import { capitalize } from './format.js';
import { renderBadge, renderCode, renderNotice } from './widgets.js';

const statuses = {
  withheld: ['plain', 'Withheld', 'Agents cannot use it until it is approved.'],
  served: ['waiting', 'Served', 'Agents already use this version, because catalogue_strict is false.'],
  removed: ['plain', 'Server removed', 'That server is not in the configuration.'],
};

// isBulkApprovable excludes flagged definitions, each of which needs its own confirmation.
export const isBulkApprovable = ({ findings, status }) => findings.length === 0 && status !== 'removed';

// renderPendingDefinition renders review. onSelect receives the state of its checkbox.
export function renderPendingDefinition(review, { onSelect, onApprove, onDismiss }) {
  const { server, kind, name, reason, findings, diff, status } = review;
  const [tone, statusText, meaning] = statuses[status];
  const canAdminister = session.permissions.administer;
  return h('article.card.pending',
    h('header',
      canAdminister && isBulkApprovable(review) &&
        h('label.selector', h('input', { type: 'checkbox', 'aria-label': `Select ${name || kind}`, onchange: (event) => onSelect(event.target.checked) })),
      h('div.summary',
        h('div.title', h('h3', renderCode(name || kind)), renderBadge(reason === 'flagged' ? 'bad' : 'taint', capitalize(reason)), renderBadge(tone, statusText)),
        h('p.aside', `${capitalize(kind)} of the server `, h('strong', server), '. ', meaning)),
      canAdminister && (status === 'removed' ? renderButton('.dismiss-definition', {}, onDismiss, 'Dismiss') : renderButton('.approve-definition', {}, onApprove, 'Approve'))),
    findings.length > 0 && renderNotice('bad', 'alert', findings.map(({ rule, path, excerpt }) =>
      h('p', h('strong', capitalize(rule)), path && [' in ', renderCode(path)], ': ', h('q', excerpt)))),
    renderDefinitionDiff(diff));
}
