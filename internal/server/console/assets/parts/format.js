// Formatting of numbers and times.

import { h } from './dom.js';

export const formatNumber = (n) => n.toLocaleString('en');

export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? '' : 's'}`;

export const shortenID = (id) => id.slice(0, 8);

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function formatDuration(ms) {
  if (ms < 1000) return `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms`;
  const [size, unit] = [[86_400_000, 'days'], [3_600_000, 'h'], [60_000, 'min']].find(([size]) => ms >= 2 * size) ?? [1000, 's'];
  return `${Math.round(ms / size)} ${unit}`;
}

export const formatBytes = (n) => (n < 1024 ? `${n} B` : n < 1024 ** 2 ? `${(n / 1024).toFixed(1)} KiB` : `${(n / 1024 ** 2).toFixed(1)} MiB`);

const clockFormat = new Intl.DateTimeFormat('en', { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
const dayFormat = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' });

export const formatClockTime = (date) => clockFormat.format(date);

// renderTime renders the timestamp iso, and omits the date if it is today.
export function renderTime(iso) {
  const date = new Date(iso);
  const day = date.toDateString() === new Date().toDateString() ? '' : `${dayFormat.format(date)}, `;
  return h('time', { datetime: iso, title: iso, 'data-dated': day !== '' }, day + formatClockTime(date));
}

// formatOwner names the tenant of a run, approval or grant, and its user if it has one.
export const formatOwner = ({ tenant, user }) => (user ? `${tenant} · ${user}` : tenant);
