// Whether an approval's agent is still waiting for the resolution.

import { liveState, subscribe } from '../live.js';
import { h } from './dom.js';
import { renderBadge, renderNotice } from './widgets.js';

const tickIntervalMs = 250;

// getRemainingSeconds returns 0 unless an agent is waiting for approval.
export const getRemainingSeconds = ({ id }) => Math.max(0, Math.ceil(((liveState.deadlines[id] ?? 0) - Date.now()) / 1000));

const formatCountdown = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;

// subscribeToTicks calls listener periodically and after each change of liveState, until signal aborts.
export function subscribeToTicks(listener, signal) {
  const timer = setInterval(listener, tickIntervalMs);
  signal.addEventListener('abort', () => clearInterval(timer));
  subscribe('state', listener, signal);
}

// updateWaitBadge updates a result of renderWaitBadge.
export function updateWaitBadge(badge, approval) {
  const seconds = getRemainingSeconds(approval);
  const text = seconds > 0 ? formatCountdown(seconds) : 'Must retry';
  if (badge.textContent === text) return;
  badge.textContent = text;
  badge.classList.toggle('waiting', seconds > 0);
  badge.classList.toggle('plain', seconds === 0);
}

export const renderWaitBadge = () => renderBadge('plain');

// renderWaitNotice renders both messages in one grid cell, so that the switch between them moves no button.
export function renderWaitNotice(approval, signal) {
  const countdown = h('span.countdown', { role: 'timer' });
  const container = h('section.wait-status',
    renderNotice('waiting', 'clock', h('strong', 'The agent is waiting: ', countdown, ' left. '), 'If you approve now, the call continues.'),
    renderNotice('plain', 'reset', h('strong', 'The agent is not waiting. '), 'After you approve, it must retry the same call.'));
  const updateNotice = () => {
    const seconds = getRemainingSeconds(approval);
    if (countdown.textContent !== formatCountdown(seconds)) countdown.textContent = formatCountdown(seconds);
    container.classList.toggle('is-waiting', seconds > 0);
  };
  updateNotice();
  subscribeToTicks(updateNotice, signal);
  return container;
}
