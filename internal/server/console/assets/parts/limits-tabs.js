// The links between the pages of the Limits section.

import { session } from '../session.js';
import { h } from './dom.js';

const tabs = [['limits', 'Usage'], ['limits/keys', 'API keys'], ['limits/overrides', 'Overrides']];

export const renderLimitsTabs = (currentPath) => session.operator && h('div.limits-tabs', { role: 'navigation', 'aria-label': 'Limits' },
  tabs.map(([path, title]) => h('a', { href: `#/${path}`, 'aria-current': path === currentPath && 'page' }, title)));
