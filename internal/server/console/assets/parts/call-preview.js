// Readable forms of a declared plan, a shell command and a file write. A preview replaces only the
// arguments that it shows completely.

import { h } from './dom.js';
import { formatCount } from './format.js';
import { diffLines, groupLines, renderDiff } from './line-diff.js';
import { escapeToNodes } from './text.js';
import { renderBadge, renderCode, renderLongText } from './widgets.js';

// Larger inputs get no preview, which bounds the number of DOM nodes.
const maxItems = 100;
const maxDiffBlocks = 400;

const isText = (value) => typeof value === 'string';
const isObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
const isListOf = (value, isItem) => Array.isArray(value) && value.length > 0 && value.length <= maxItems && value.every(isItem);
const omitKeys = (object, keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
const hasOnlyKeys = (object, keys) => Object.keys(object).every((key) => keys.includes(key));

export const isPlan = (approval) => approval.tool_name === 'sentinel_declare_intent';

// buildPreview returns {title, content, remainingArguments} for approval, or undefined if it has no
// preview. renderArguments renders an object of arguments.
export function buildPreview(approval, renderArguments) {
  const values = approval.arguments;
  if (!isObject(values)) return undefined;
  if (isPlan(approval)) return buildPlanPreview(values, renderArguments);
  if (approval.client && /^shell(_|$)/.test(approval.tool_name)) return buildShellPreview(values);
  if (approval.client && approval.tool_name === 'write_files') return buildClientWritePreview(values);
  return isText(values.path) ? buildWritePreview(values, [values.path]) : undefined;
}

function buildPlanPreview({ actions, ...remainingArguments }, renderArguments) {
  const isAction = (action) => isObject(action) && isText(action.tool) && isObject(action.arguments ?? {}) && hasOnlyKeys(action, ['tool', 'arguments', 'max_calls']);
  if (!isListOf(actions, isAction)) return undefined;
  const renderAction = (action) => h('li',
    h('div.title', renderCode(action.tool), renderBadge('plain', (action.max_calls ?? 1) === 1 ? 'Once' : `Up to ${JSON.stringify(action.max_calls)} calls`)),
    renderArguments(action.arguments ?? {}));
  const note = h('p.aside', 'One approval allows every action in this run. ', renderCode('*'), ' matches any text, and an argument that is not listed can have any value.');
  return { title: `Plan of ${formatCount(actions.length, 'action')}`, content: [h('ol.plan', actions.map(renderAction)), note], remainingArguments };
}

function buildShellPreview(values) {
  if (!isText(values.command)) return undefined;
  const hasHosts = isListOf(values.hosts, isText);
  const content = [
    h('div.code-block', renderLongText(values.command)),
    hasHosts && h('p.chips.hosts', h('span.aside', 'Network access to'), values.hosts.map((host) => h('code.chip', host))),
  ];
  return { title: 'Command', content, remainingArguments: omitKeys(values, hasHosts ? ['command', 'hosts'] : ['command']) };
}

// A hook passes the client's own arguments as `input`.
function buildClientWritePreview({ input, paths, ...otherArguments }) {
  if (!isObject(input) || !isListOf(paths, isText)) return undefined;
  const preview = buildWritePreview(input, paths);
  if (!preview) return undefined;
  const remainingInput = omitKeys(preview.remainingArguments, paths.includes(input.file_path) ? ['file_path'] : []);
  return { ...preview, remainingArguments: { ...otherArguments, ...(Object.keys(remainingInput).length > 0 && { input: remainingInput }) } };
}

const editKeyPairs = [['oldText', 'newText'], ['old_string', 'new_string']];
const findEditKeys = (edit) => editKeyPairs.find((keys) => keys.every((key) => isText(edit[key])));
const isEdit = (edit) => isObject(edit) && findEditKeys(edit) && hasOnlyKeys(edit, findEditKeys(edit));
const diffEdit = (edit) => diffLines(...findEditKeys(edit).map((key) => edit[key]));

function parsePatchLine(line) {
  const change = { '+': 'added', '-': 'removed' }[line[0]];
  return change ? [change, line.slice(1)] : ['kept', line.replace(/^ /, '')];
}

// findChanges returns the diffs that values describes, and the keys from which they were computed.
function findChanges(values) {
  if (isListOf(values.edits, isEdit)) return { keys: ['edits'], diffs: values.edits.map(diffEdit) };
  if (findEditKeys(values)) return { keys: findEditKeys(values), diffs: [diffEdit(values)] };
  if (isText(values.command) && values.command.startsWith('*** Begin Patch')) return { keys: ['command'], diffs: [groupLines(values.command.split('\n').map(parsePatchLine))] };
  if (isText(values.content) && values.content !== '') return { keys: ['content'], diffs: [diffLines('', values.content)], note: 'The call gives the new content only. The file’s current content is not shown.' };
  return undefined;
}

function buildWritePreview(values, paths) {
  const changes = findChanges(values);
  if (!changes || changes.diffs.flat().length > maxDiffBlocks) return undefined;
  const content = [
    h('div.file-change', h('header', paths.map((path) => h('div.mono', renderLongText(path, escapeToNodes)))), changes.diffs.map(renderDiff)),
    changes.note && h('p.aside', changes.note),
  ];
  return { title: 'File change', content, remainingArguments: omitKeys(values, paths.includes(values.path) ? [...changes.keys, 'path'] : changes.keys) };
}
