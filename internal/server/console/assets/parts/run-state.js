// A run's status and taint badges, for the run list and the run page.

import { capitalize } from './format.js';
import { renderIcon } from './icons.js';
import { renderBadge } from './widgets.js';
import { h } from './dom.js';

export const isTainted = (run) => run.labels.includes('RETRIEVED_CONTENT');

export const renderTaintBadge = (run) => (isTainted(run) ? renderBadge('taint', renderIcon('drop'), 'Tainted') : renderBadge('plain', 'Clean'));

export const renderRunStatus = ({ status }) => h(`span.state.${{ running: 'good', failed: 'bad' }[status] ?? 'plain'}`, capitalize(status));

// The API calls the default run's kind "standing".
export const formatRunKind = ({ kind }) => (kind === 'standing' ? 'Default run' : capitalize(kind));

const clientNames = new Map([['claude', 'Claude Code'], ['codex', 'Codex'], ['gemini', 'Gemini CLI']]);

export const formatClientName = (client) => clientNames.get(client) ?? client;
