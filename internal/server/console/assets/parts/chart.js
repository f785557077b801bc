// A stacked bar chart over time, with the newest bar on the right.

import { h, setChildren, svg } from './dom.js';
import { formatClockTime, formatDuration, formatNumber } from './format.js';

export const sumValues = (values = []) => values.reduce((total, value) => total + value, 0);

// roundUpAxisMax returns a round, even number that is at least n.
function roundUpAxisMax(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 8, 10].map((multiple) => multiple * unit).find((axisMax) => axisMax >= n);
}

// renderChart draws inputSeries, an array of {name, tone, values} with the bottom series first.
// Missing values are zeros.
export function renderChart(inputSeries, { bars, bar_seconds: seconds }) {
  const series = inputSeries.map((item) => ({ ...item, values: item.values ?? Array(bars).fill(0) }));
  const totals = Array.from({ length: bars }, (_, i) => sumValues(series.map(({ values }) => values[i])));
  const axisMax = roundUpAxisMax(Math.max(...totals));
  const windowText = formatDuration(bars * seconds * 1000);
  const legend = h('p.legend');
  const renderLegend = (valueOf, period) =>
    setChildren(legend, series.map(({ name, tone, values }) => h(`span.key.${tone}`, h('strong', formatNumber(valueOf(values))), ` ${name}`)), h('span.aside', period));
  const renderTotalLegend = () => renderLegend(sumValues, `last ${windowText}`);
  renderTotalLegend();

  const columns = totals.map((total, i) => {
    const onpointerenter = () => renderLegend((values) => values[i], `about ${formatClockTime(Date.now() - (bars - 1 - i) * seconds * 1000)}`);
    let y = 100;
    return svg('g', { onpointerenter }, svg('rect.column', { x: i, width: 1, height: 100 }), total > 0 && series.map(({ tone, values }) => {
      const height = values[i] && Math.max(1.5, (100 * values[i]) / axisMax); // the minimum height keeps small counts visible
      return svg(`rect.bar.${tone}`, { x: i + 0.12, width: 0.76, y: (y -= height), height });
    }));
  });
  const formatCompact = (n) => n.toLocaleString('en', { notation: 'compact' });
  return h('figure.chart',
    legend,
    h('div.plot', { 'aria-hidden': 'true' },
      h('div.scale', [axisMax, axisMax / 2, 0].map((n) => h('span', formatCompact(n)))),
      svg('svg', { viewBox: `0 0 ${bars} 100`, preserveAspectRatio: 'none', onpointerleave: renderTotalLegend },
        [0, 50, 100].map((y) => svg('line', { x2: bars, y1: y, y2: y })), columns),
      h('div.axis', h('span', `${windowText} ago`), h('span', 'now'))));
}
