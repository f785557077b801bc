// The current session, and requests authenticated with it. Signing in or out reloads every tab, so
// that no data from one session remains on a page in the next.

import { sendRequest } from './http.js';

const storageKey = 'sentinel.session';
const attemptKey = 'sentinel.sign-in';

const storedSession = JSON.parse(localStorage.getItem(storageKey));

// session is {proof, expires_at, tenant, user, user_tenant, roles, operator, permissions}, or null.
// operator means that the session can read every tenant's data. permissions has the booleans
// administer, read, read_runs, resolve and resolve_own.
export const session = storedSession?.permissions ? storedSession : null;

addEventListener('storage', (event) => event.key === storageKey && location.reload());

export async function signIn(token) {
  await saveSession(await sendRequest('console/session', { method: 'POST', token }));
}

// startProviderSignIn navigates to the identity provider. The attempt and the current fragment stay in
// this tab's session storage, so that only this tab can finish the sign-in.
export async function startProviderSignIn() {
  const body = { redirect_uri: location.origin + location.pathname };
  const { url, attempt } = await (await sendRequest('console/sign-in/start', { method: 'POST', body })).json();
  sessionStorage.setItem(attemptKey, JSON.stringify({ attempt, fragment: location.hash }));
  location.assign(url);
}

// finishProviderSignIn takes the query of the provider's redirect, and restores the page at which the
// sign-in started.
export async function finishProviderSignIn(query) {
  const pending = JSON.parse(sessionStorage.getItem(attemptKey));
  sessionStorage.removeItem(attemptKey);
  history.replaceState(null, '', location.pathname + (pending?.fragment ?? ''));
  if (!pending) throw new Error('This sign-in was not started in this tab. Sign in again.');
  if (query.has('error')) throw new Error(`The identity provider responded with ${query.get('error')}. ${query.get('error_description') ?? ''}`);
  const body = { attempt: pending.attempt, state: query.get('state'), code: query.get('code') ?? '' };
  await saveSession(await sendRequest('console/sign-in/finish', { method: 'POST', body }));
}

async function saveSession(response) {
  const sessionJSON = await response.text();
  if (session) await sendRequest('console/session', { method: 'DELETE', proof: session.proof }).catch(() => {}); // the old session may have expired
  localStorage.setItem(storageKey, sessionJSON);
  sessionStorage.clear(); // the previous session's filters
  history.replaceState(null, '');
  location.reload();
}

export async function signOut() {
  await sendAuthenticated('console/session', { method: 'DELETE' });
  clearSession();
}

// expireSession clears a session that ended without a sign-out, and makes the sign-in page show an
// expiry notice.
export function expireSession() {
  history.replaceState({ lapsed: true }, '');
  clearSession();
}

// clearSession removes the session from localStorage, unless another tab has replaced it, and reloads.
function clearSession() {
  if (localStorage.getItem(storageKey)?.includes(session.proof)) localStorage.removeItem(storageKey);
  location.reload();
}

export async function sendAuthenticated(path, options) {
  try {
    return await sendRequest(path, { ...options, proof: session.proof });
  } catch (error) {
    if (error.status === 401) expireSession();
    throw error;
  }
}

export const getJSON = async (path, signal) => (await sendAuthenticated(path, { signal })).json();

export const postJSON = async (path, body) => (await sendAuthenticated(path, { method: 'POST', body })).json();
