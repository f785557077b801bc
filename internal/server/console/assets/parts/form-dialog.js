// Labelled fields, and a modal dialog with a form.

import { h, setChildren } from './dom.js';
import { showDialog } from './feedback.js';
import { capitalize } from './format.js';

export const renderField = (label, control, hint) => h('label.field', h('span', label), control, hint && h('span.aside', hint));

export const renderTextInput = (name, attributes = {}) => h('input', { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });

// readFormValues returns the trimmed, non-empty values of form by field name.
export const readFormValues = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));

// showFormDialog resolves to the result of submit(values), or to undefined if the user cancels. If
// submit throws, the dialog stays open and shows the error.
export async function showFormDialog({ title, fields, verb, submit }) {
  const errorMessage = h('p.form-error', { role: 'alert' });
  const submitButton = h('button.primary#confirm', verb);
  let submission;
  await showDialog(title, (close) => h('form', { async onsubmit(event) {
    event.preventDefault();
    if (submitButton.ariaBusy) return;
    submitButton.ariaBusy = 'true';
    try {
      submission = submit(readFormValues(event.target));
      await submission;
      close();
    } catch (error) {
      submission = undefined;
      submitButton.ariaBusy = null;
      setChildren(errorMessage, capitalize(error.message));
    }
  } }, fields, errorMessage, h('div.actions', h('button', { type: 'button', onclick: close }, 'Cancel'), submitButton)));
  return submission; // still pending if the user closed the dialog during the request
}
