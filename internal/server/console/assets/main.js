import { connectWorker } from './live.js';
import { renderSignInPage } from './pages/signin.js';
import { session } from './session.js';
import { renderShell } from './shell.js';

// A link can carry a token in its URL fragment, which is not sent to the server or a proxy.
const getFragmentToken = () => new URLSearchParams(location.hash.slice(1)).get('token');

addEventListener('hashchange', () => getFragmentToken() && location.reload());

const token = getFragmentToken();
if (token) history.replaceState(null, '', location.pathname);

// The identity provider redirects to this page, with its response in the query.
const query = new URLSearchParams(location.search);
const providerResponse = query.has('state') ? query : null;

if (!JSON.rawJSON) {
  document.body.replaceChildren('This browser is too old for Sentinel’s console: it would round the numbers in a call’s arguments.');
} else if (token || providerResponse || !session) {
  document.body.replaceChildren(renderSignInPage(token, providerResponse));
} else {
  connectWorker();
  renderShell(document.body);
}
