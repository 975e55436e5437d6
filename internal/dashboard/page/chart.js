// A line chart over time, in SVG. Pointing at it shows that moment's values.

import { byId, el, empty, fill, svg } from './dom.js';
import { clock, decimal } from './format.js';

/** @typedef {{name: string, hue: string, values: number[]}} Line NaN is a gap. */

const height = 150, left = 36, right = 6, top = 8, bottom = 22;

/** A round number that is at least n, and whose half is round too. @param {number} n */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= n) ?? 10);
}

/**
 * @param {string} id
 * @param {number[]} times in milliseconds, oldest first
 * @param {Line[]} lines
 * @param {string} ifEmpty
 */
export function chart(id, times, lines, ifEmpty) {
  const known = lines.flatMap((line) => line.values).filter(Number.isFinite);
  if (times.length < 2 || known.length === 0) {
    fill(id, empty(times.length < 2 ? 'Collecting the first samples.' : ifEmpty));
    return;
  }
  const width = Math.max(200, byId(id).clientWidth), first = times[0], last = times[times.length - 1];
  const most = ceiling(known.reduce((a, b) => Math.max(a, b)) || 1);
  /** @param {number} time */
  const x = (time) => left + ((time - first) / (last - first)) * (width - left - right);
  /** @param {number} value */
  const y = (value) => top + (1 - value / most) * (height - top - bottom);

  const axes = [0, most / 2, most].flatMap((value) => [
    svg('line', { class: 'rule', x1: left, x2: width - right, y1: y(value), y2: y(value) }),
    svg('text', { x: left - 7, y: y(value) + 4, 'text-anchor': 'end' },
      value.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 2 })),
  ]);
  const labels = ['start', 'middle', 'end'].map((anchor, i) => {
    const time = first + ((last - first) * i) / 2;
    return svg('text', { x: x(time), y: height - 4, 'text-anchor': anchor }, clock(time));
  });
  const paths = lines.map(({ hue, values }) => {
    // A stretch starts with a stroke of no length, so that a lone value shows as a dot.
    const steps = values.map((value, i) => {
      const point = `${x(times[i]).toFixed(1)},${y(value).toFixed(1)}`;
      return !Number.isFinite(value) ? '' : Number.isFinite(values[i - 1]) ? `L${point}` : `M${point}h0`;
    });
    return svg('path', { class: `line ${hue}`, d: steps.join('') });
  });
  /** @param {Line} line @param {number} i */
  const reading = (line, i) => (Number.isFinite(line.values[i]) ? decimal(line.values[i]) : '–');
  const step = (width - left - right) / (times.length - 1);
  const moments = times.map((time, i) =>
    svg('rect', { class: 'moment', x: x(time) - step / 2, y: top, width: step, height: height - top - bottom },
      svg('title', {}, [clock(time), ...lines.map((line) => `${line.name} ${reading(line, i)}`)].join(' · '))));

  fill(id,
    svg('svg', { viewBox: `0 0 ${width} ${height}`, height, role: 'img', 'aria-label': 'A chart, whose latest values follow' },
      ...axes, ...labels, ...paths, ...moments),
    el('div.legend', ...lines.map((line) => el(`span.key.${line.hue}`, line.name, el('b', reading(line, times.length - 1))))));
}
