// The panels about tickets: how many wait, how they fare, and how good their matches are.

import { chart } from './chart.js';
import { el, empty, fill, hue, meter, pill, table } from './dom.js';
import { count, decimal, duration, several, sum } from './format.js';

/** @import {Count, Mode, Sample, Status} from './api.js' */

/** More lines than colours cannot be told apart, so the chart of waits shows the busiest modes. */
const maxLines = 8;

/** Adds up one count. @param {Sample[]} samples @param {Mode[]} modes @param {Count} name */
const total = (samples, modes, name) => sum(samples, (sample) => sum(modes, ({ mode }) => sample.tallies?.[mode]?.[name]));

/** NaN if there was nothing to average. @param {Sample[]} samples @param {Mode[]} modes @param {Count} name */
const mean = (samples, modes, name) => total(samples, modes, name) / total(samples, modes, name === 'waitSeconds' ? 'assigned' : 'matches');

/** @param {Sample[]} samples @param {Mode[]} modes @param {Count} name */
const rate = (samples, modes, name) => total(samples, modes, name) / sum(samples, (sample) => sample.seconds);

/** @param {number} value @param {(n: number) => string} format */
const orDash = (value, format) => (Number.isFinite(value) ? format(value) : '–');

/**
 * @param {Status} status
 * @param {Mode[]} modes those chosen
 * @param {number} seconds how far back to look
 */
export function showQueues(status, modes, seconds) {
  const samples = (status.samples ?? []).filter((sample) => Date.parse(status.time) - Date.parse(sample.time) < seconds * 1000);
  showFigures(status, modes, samples);
  showFunnel(modes, samples);
  showModes(status.modes, modes, samples);
  showCharts(status.modes, modes, samples);
}

/** @param {Status} status @param {Mode[]} modes @param {Sample[]} samples */
function showFigures(status, modes, samples) {
  /** @param {string} name @param {string} value @param {string} note */
  const figure = (name, value, note) => el('div.card.figure', el('span', name), el('strong', value), el('small', note));
  const tickets = sum(modes, (mode) => mode.depth.tickets);
  const oldest = modes.reduce((a, b) => ((b.depth.oldestSeconds ?? 0) > (a.depth.oldestSeconds ?? 0) ? b : a));
  const arenas = (status.fleet ?? []).filter((group) => group.role === 'SERVER_ROLE_ARENA' && group.state === 'SERVER_STATE_OPEN');
  fill('figures',
    figure('Players waiting', count(sum(modes, (mode) => mode.depth.players)), `on ${several(tickets, 'ticket')}`),
    figure('Oldest wait', tickets ? duration(oldest.depth.oldestSeconds) : '–', tickets ? `in ${oldest.mode}` : 'nobody is waiting'),
    figure('Mean wait', orDash(mean(samples, modes, 'waitSeconds'), duration), 'from queued to assigned'),
    figure('Matches a second', orDash(rate(samples, modes, 'matches'), decimal), `${count(total(samples, modes, 'matches'))} in this period`),
    figure('Rating spread', orDash(mean(samples, modes, 'spread'), count), `team gap ${orDash(mean(samples, modes, 'teamGap'), count)}`),
    figure('Free match slots', count(sum(arenas, (group) => Math.max(0, (group.capacity ?? 0) - (group.used ?? 0)))),
      `on ${several(sum(arenas, (group) => group.servers), 'open arena')}`));
}

/** @param {Mode[]} modes @param {Sample[]} samples */
function showFunnel(modes, samples) {
  /** @type {[string, Count, string][]} */
  const stages = [['Queued', 'queued', hue(0)], ['Assigned a server', 'assigned', hue(1)], ['Arrived', 'arrived', hue(2)]];
  /** @type {[string, Count, string][]} */
  const exits = [['Requeued', 'returned', 'warn'], ['Cancelled', 'cancelled', ''], ['Expired', 'expired', 'warn'], ['Failed', 'failed', 'bad']];
  const most = Math.max(...[...stages, ...exits].map(([, name]) => total(samples, modes, name)));
  fill('period', samples.length > 0 && `tickets in the last ${duration(Math.round(sum(samples, (sample) => sample.seconds)))}`);
  if (most === 0) {
    fill('funnel', empty(samples.length ? 'No ticket came or went in this period.' : 'Collecting the first samples.'));
    return;
  }
  fill('funnel',
    ...stages.map(([label, name, tone]) => {
      const n = total(samples, modes, name);
      return el('div.stage', el('span', label), el('b', count(n)), meter(n / most, tone));
    }),
    el('div.exits', ...exits.map(([label, name, tone]) => {
      const n = total(samples, modes, name);
      return el('div', el(`b.${n ? tone : ''}`, count(n)), el('small', label));
    })));
}

/** @param {Mode[]} all @param {Mode[]} modes @param {Sample[]} samples */
function showModes(all, modes, samples) {
  fill('modes', table(['Mode', 'State', '>Players', '>Oldest', '>Tickets/s', '>Mean wait', '>Spread', '>Team gap'], modes.map((mode) => [
    el(`span.key.${hue(all.indexOf(mode))}`, mode.mode),
    mode.paused ? pill('paused', 'warn') : mode.depth.noCapacity ? pill('no server has room', 'bad') : pill('matching', 'good'),
    count(mode.depth.players),
    !!mode.depth.tickets && duration(mode.depth.oldestSeconds),
    orDash(rate(samples, [mode], 'queued'), decimal),
    orDash(mean(samples, [mode], 'waitSeconds'), duration),
    orDash(mean(samples, [mode], 'spread'), count),
    orDash(mean(samples, [mode], 'teamGap'), count),
  ])));
}

/** @param {Mode[]} all @param {Mode[]} modes @param {Sample[]} samples */
function showCharts(all, modes, samples) {
  const times = samples.map((sample) => Date.parse(sample.time));
  /** @param {string} name @param {number} n @param {typeof mean} measure @param {Count} of @param {Mode[]} among */
  const line = (name, n, measure, of, among = modes) => ({ name, hue: hue(n), values: samples.map((sample) => measure([sample], among, of)) });
  const busiest = modes.toSorted((a, b) => total(samples, [b], 'assigned') - total(samples, [a], 'assigned')).slice(0, maxLines);
  const noMatch = 'No match was made in this period.';
  chart('flow', times, [line('queued', 0, rate, 'queued'), line('arrived', 2, rate, 'arrived')], '');
  chart('waits', times, modes.filter((mode) => busiest.includes(mode)).map((mode) => line(mode.mode, all.indexOf(mode), mean, 'waitSeconds', [mode])), noMatch);
  chart('quality', times, [line('spread', 0, mean, 'spread'), line('team gap', 3, mean, 'teamGap')], noMatch);
}
