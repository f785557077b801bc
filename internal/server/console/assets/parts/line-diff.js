// Line-based diffs. A diff is a list of blocks {change, lines}, where change is added, removed or kept.

import { h } from './dom.js';
import { escapeToNodes } from './text.js';
import { renderLongText } from './widgets.js';

// Above this product of the line counts, the changed region is shown as one removal and one addition.
const maxComparisons = 250_000;

// groupLines merges consecutive [change, line] pairs that have the same change.
export function groupLines(pairs) {
  const blocks = [];
  for (const [change, line] of pairs) {
    if (blocks.at(-1)?.change !== change) blocks.push({ change, lines: [] });
    blocks.at(-1).lines.push(line);
  }
  return blocks;
}

// diffLines returns the diff from oldText to newText, based on their longest common subsequence of lines.
export function diffLines(oldText, newText) {
  const [oldLines, newLines] = [oldText, newText].map((text) => (text === '' ? [] : text.split('\n')));
  if (oldLines.length * newLines.length > maxComparisons) return [{ change: 'removed', lines: oldLines }, { change: 'added', lines: newLines }];
  // commonCounts[i * width + j] is the subsequence's length for oldLines from i and newLines from j.
  const width = newLines.length + 1;
  const commonCounts = new Uint32Array((oldLines.length + 1) * width);
  const getCount = (i, j) => commonCounts[i * width + j];
  for (let i = oldLines.length - 1; i >= 0; i--) {
    for (let j = newLines.length - 1; j >= 0; j--) {
      commonCounts[i * width + j] = oldLines[i] === newLines[j] ? getCount(i + 1, j + 1) + 1 : Math.max(getCount(i + 1, j), getCount(i, j + 1));
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < oldLines.length || j < newLines.length; ) {
    const isKept = oldLines[i] === newLines[j];
    const isRemoved = !isKept && i < oldLines.length && (j === newLines.length || getCount(i + 1, j) >= getCount(i, j + 1));
    pairs.push(isRemoved ? ['removed', oldLines[i]] : [isKept ? 'kept' : 'added', newLines[j]]);
    if (isKept || isRemoved) i++;
    if (!isRemoved) j++;
  }
  return groupLines(pairs);
}

// renderDiff renders blocks. The signs come from the style sheet, so that the text cannot imitate them.
export function renderDiff(blocks) {
  const renderLines = (text) => h('div', text.split('\n').map((line) => h('div.diff-line', escapeToNodes(line, true))));
  return h('div.file-diff', blocks.map(({ change, lines }) => h({ added: 'ins', removed: 'del', kept: 'div' }[change], renderLongText(lines.join('\n'), renderLines))));
}
