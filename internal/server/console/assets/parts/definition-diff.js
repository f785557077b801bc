// Renders the unified diff of a JSON definition with the changed words marked.

import { h } from './dom.js';
import { escapeToNodes } from './text.js';
import { renderLongText } from './widgets.js';

// Above this product of token counts, all text between the common prefix and suffix is marked.
const maxComparisonCount = 1_000_000;
const tokenPattern = /[\p{L}\p{M}\p{N}_]+|[^]/gu;
const tagsByMarker = { '+': 'ins', '-': 'del', '@': 'span.hunk' };

// decodeControlEscapes decodes the JSON escapes of control characters. \" and \\ stay, so that text in a
// string cannot imitate the end of the string or an escape.
const decodeControlEscapes = (line) => line.replace(/\\(?:u[\da-f]{4}|.)/gi, (escape) => (/^\\([bfnrt]|u....)$/.test(escape) ? JSON.parse(`"${escape}"`) : escape));

// compareTokens returns [tag, token] pairs for a longest common subsequence of two token arrays.
function compareTokens(before, after) {
  const markAll = (tag, tokens) => tokens.map((token) => [tag, token]);
  if (before.length * after.length > maxComparisonCount) return [...markAll('del', before), ...markAll('ins', after)];
  const lengths = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) lengths[i][j] = before[i] === after[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
  }
  const pairs = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    if (before[i] === after[j]) {
      pairs.push(['span', before[i++]]);
      j++;
    } else {
      pairs.push(lengths[i + 1][j] >= lengths[i][j + 1] ? ['del', before[i++]] : ['ins', after[j++]]);
    }
  }
  return [...pairs, ...markAll('del', before.slice(i)), ...markAll('ins', after.slice(j))];
}

// compareWords returns the {tag, text} segments that turn beforeText into afterText. Changed words that
// only a space separates form one segment.
function compareWords(beforeText, afterText) {
  const [before, after] = [beforeText.match(tokenPattern) ?? [], afterText.match(tokenPattern) ?? []];
  const commonLength = Math.min(before.length, after.length);
  let [prefixLength, suffixLength] = [0, 0];
  while (prefixLength < commonLength && before[prefixLength] === after[prefixLength]) prefixLength++;
  while (prefixLength + suffixLength < commonLength && before.at(-1 - suffixLength) === after.at(-1 - suffixLength)) suffixLength++;
  const selectMiddle = (tokens) => tokens.slice(prefixLength, tokens.length - suffixLength);
  const segments = [{ tag: 'span', text: before.slice(0, prefixLength).join('') }];
  let change = { del: '', ins: '' };
  const appendUnchanged = (text) => {
    const commonSuffix = change.del.endsWith(' ') && change.ins.endsWith(' ') ? ' ' : '';
    for (const tag of ['del', 'ins']) segments.push({ tag, text: change[tag].slice(0, change[tag].length - commonSuffix.length) });
    segments.push({ tag: 'span', text: commonSuffix + text });
    change = { del: '', ins: '' };
  };
  let unchangedText = '';
  for (const [tag, token] of compareTokens(selectMiddle(before), selectMiddle(after))) {
    if (tag === 'span') {
      unchangedText += token;
      continue;
    }
    if (unchangedText === ' ') change = { del: `${change.del} `, ins: `${change.ins} ` };
    else if (unchangedText) appendUnchanged(unchangedText);
    unchangedText = '';
    change[tag] += token;
  }
  appendUnchanged(unchangedText + before.slice(before.length - suffixLength).join(''));
  return segments.filter(({ text }) => text);
}

// getMemberPrefix returns the indentation and the member name of a line of indented JSON.
const getMemberPrefix = (text) => text.match(/^ *(?:"(?:[^"\\]|\\.){0,200}": )?/)[0];

// parseLines returns the lines of diff as {marker, segments}. A removed line and an added line of the
// same JSON member become one line with the marker ~.
function parseLines(diff) {
  const lines = [];
  let removedByPrefix = new Map(); // the unpaired removed lines of the current change
  for (const source of diff.split('\n').slice(2).filter(Boolean)) { // the first two lines are headers
    const marker = source[0];
    const text = marker === '@' ? '⋯' : decodeControlEscapes(source.slice(1));
    const line = { marker, segments: [{ tag: tagsByMarker[marker] ?? 'span', text }] };
    const prefix = getMemberPrefix(text);
    const removed = marker === '+' && removedByPrefix.get(prefix);
    if (removed) {
      Object.assign(removed, { marker: '~', segments: compareWords(removed.segments[0].text, text) });
      removedByPrefix.delete(prefix);
      continue;
    }
    if (marker === '-' && prefix.endsWith(': ')) removedByPrefix.set(prefix, line);
    else if (marker !== '-') removedByPrefix = new Map(); // pairing must not reorder the added lines
    if (text && (marker !== '@' || lines.length > 0)) lines.push(line);
  }
  return lines;
}

// renderSegment shows a symbol for each line break in changed text, which a colour alone would not show.
const renderSegment = (tag, text) => h(tag, text.split('\n').map((part, i) => [
  i > 0 && [tag !== 'span' && h('span.line-break'), document.createTextNode('\n')], escapeToNodes(part, true),
]));

export function renderDefinitionDiff(diff) {
  const segments = parseLines(diff).flatMap(({ marker, segments: lineSegments }) => {
    const line = { marker };
    return lineSegments.map((segment) => ({ ...segment, line }));
  });
  let [index, offset] = [0, 0];
  // renderChunk renders the next chunk.length characters of segments. A chunk may end within a line.
  function renderChunk(chunk) {
    const newLines = document.createDocumentFragment();
    for (let remaining = chunk.length; remaining > 0; ) {
      const { tag, text, line } = segments[index];
      const part = text.slice(offset, offset + remaining);
      line.node ??= newLines.appendChild(h('div', { 'data-marker': line.marker.replace('@', '') }));
      line.node.append(renderSegment(tag, part));
      remaining -= part.length;
      [index, offset] = offset + part.length === text.length ? [index + 1, 0] : [index, offset + part.length];
    }
    return newLines;
  }
  return h('div.diff.mono', { role: 'group', 'aria-label': 'Changes from the pinned definition' }, renderLongText(segments.map(({ text }) => text).join(''), renderChunk, 20_000));
}
