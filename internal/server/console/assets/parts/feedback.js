// Action buttons, confirmation dialogs and toast notifications.

import { h } from './dom.js';
import { capitalize } from './format.js';
import { renderIcon } from './icons.js';

export const toastContainer = h('div.toasts', { role: 'status' });

export function showToast(tone, ...message) {
  const node = h(`div.toast.${tone}`, renderIcon(tone === 'good' ? 'check' : 'alert'), h('span', message));
  toastContainer.append(node);
  setTimeout(() => node.remove(), tone === 'good' ? 5000 : 10_000);
}

// renderButton returns a button that runs action, ignores clicks while action runs, and displays any
// error that action throws.
export function renderButton(qualifiers, attributes, action, ...children) {
  const node = h(`button${qualifiers}`, { type: 'button', ...attributes, onclick }, children);
  async function onclick(event) {
    if (node.ariaBusy) return;
    node.ariaBusy = 'true';
    try {
      await action(event);
    } catch (error) {
      showToast('bad', capitalize(error.message));
    } finally {
      node.ariaBusy = null;
    }
  }
  return node;
}

// showDialog shows the nodes that render(close) returns in a modal dialog. When the dialog has closed, it
// resolves to the argument of close, or to undefined.
export function showDialog(title, render) {
  let result;
  const close = (value) => {
    result = value;
    dialog.close();
  };
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title' }, h('h2#dialog-title', title), render(close));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(result);
  }));
}

// askConfirmation resolves to true if the user confirms. Updates to the page do not change the dialog's
// content.
export const askConfirmation = ({ title, message, verb, tone = 'primary' }) => showDialog(title, (close) => [
  h('p', message),
  h('div.actions',
    h('button', { autofocus: true, onclick: () => close(false) }, 'Cancel'),
    // Ignore the second click of a double-click, which was meant for the button that opened the dialog.
    h(`button.${tone}#confirm`, { onclick: (event) => event.detail < 2 && close(true) }, verb)),
]);
