import { sendRequest } from '../http.js';
import { h, setChildren } from '../parts/dom.js';
import { capitalize } from '../parts/format.js';
import { renderLogo } from '../parts/icons.js';
import { finishProviderSignIn, signIn, startProviderSignIn } from '../session.js';

const errorsByStatus = { 401: 'The token is not valid.' };

// renderSignInPage immediately submits linkedToken or providerResponse, if one is set.
export function renderSignInPage(linkedToken, providerResponse) {
  const input = h('input#token', { type: 'password', required: true, autofocus: true, autocomplete: 'current-password', 'aria-describedby': 'form-error' });
  const errorText = h('p.form-error#form-error', { role: 'alert' });
  async function submitToken(token) {
    try {
      if (!/^[!-~]+$/.test(token)) throw new Error('A token is printable ASCII, without spaces.');
      await signIn(token);
    } catch (error) {
      setChildren(errorText, errorsByStatus[error.status] ?? capitalize(error.message));
      input.select();
    }
  }
  const showError = (error) => setChildren(errorText, capitalize(error.message));
  const submitButton = h('button.primary', 'Sign in');
  const providerSlot = h('div.provider');
  async function renderProviderButton() {
    const { openid } = await (await sendRequest('console/sign-in', {})).json();
    if (!openid) return;
    setChildren(providerSlot, h('button.primary#provider', { type: 'button', onclick: () => startProviderSignIn().catch(showError) }, 'Continue with single sign-on'));
    submitButton.classList.remove('primary');
  }
  if (linkedToken) submitToken(linkedToken);
  else if (providerResponse) finishProviderSignIn(providerResponse).catch(showError);
  renderProviderButton().catch(showError);
  const onsubmit = (event) => {
    event.preventDefault();
    submitToken(input.value.trim());
  };
  return h('main.sign-in',
    h('form.card', { onsubmit },
      renderLogo(),
      h('h1', 'Sign in to Sentinel'),
      h('p', history.state?.lapsed ? 'Your session has ended.' : 'Review agents’ calls, and approve or deny them.'),
      providerSlot,
      h('label', { for: 'token' }, 'Token'),
      input,
      errorText,
      submitButton),
    h('p', 'Sentinel’s start-up message says how to get the operator’s token. A tenant’s token shows its own data, read-only.'));
}
