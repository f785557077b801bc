// Sections of a page that load independently of each other.

import { startAutoRefresh } from '../live.js';
import { h, setChildren } from './dom.js';
import { capitalize, renderTime } from './format.js';
import { renderNotice } from './widgets.js';

const controlSelector = 'a[href], button, input, select, summary';

// preserveFocus calls update. If that removes or hides the focused control of container, the control at
// the same index gets the focus, or else the page.
export function preserveFocus(container, update) {
  const listControls = () => [...container.querySelectorAll(controlSelector)].filter((control) => control.checkVisibility() && !control.disabled);
  const focused = document.activeElement;
  const index = container.contains(focused) ? listControls().indexOf(focused) : -1;
  update();
  if (index < 0) return;
  const controls = listControls();
  if (controls.includes(document.activeElement)) return; // the focus is unchanged, or update has moved it to an equivalent control
  const target = controls.includes(focused) ? focused : controls[Math.min(index, controls.length - 1)] ?? document.querySelector('main');
  target.focus({ preventScroll: true });
}

// createPanel returns {node, reload}. It calls load as startAutoRefresh does with options, and
// passes each result to display, which updates content. After a failure, content is marked as stale.
export function createPanel(signal, { content, load, display, ...options }) {
  const status = h('div.panel-status', h('p.aside', 'Loading…'));
  const body = h('div.panel-body', { hidden: true }, content);
  let loadedAt;
  const reload = startAutoRefresh(signal, async () => {
    let data;
    try {
      data = await load();
    } catch (error) {
      const summary = loadedAt ? ['Stale: last updated at ', renderTime(loadedAt), '. '] : 'Not loaded. ';
      setChildren(status, renderNotice('taint', 'alert', h('strong', summary), capitalize(error.message)));
      body.classList.add('stale');
      throw error;
    }
    loadedAt = new Date().toISOString();
    setChildren(status);
    body.classList.remove('stale');
    body.hidden = false;
    preserveFocus(body, () => display(data));
  }, options);
  return { node: h('section.panel', status, body), reload };
}
