// The panels about the machinery: shards, coordinators, game servers, a rollout and the store.

import { byId, el, empty, fill, hue, meter, pill, printable, table } from './dom.js';
import { bytes, count, decimal, duration, joined, several, sum, words } from './format.js';

/** @import {Mode, Shard, Status, Stream} from './api.js' */

/** The share of its limit at which a store refuses new tickets. */
const fullAt = 0.8;
/** A running rollout that has said nothing for this long has probably been killed. */
const rolloutSilenceSeconds = 60;
/** Every cell is an element, so a larger map is cut down to its deepest queues. */
const maxShardRows = 200;

/** The history drops its oldest events instead of filling. @param {Stream} stream */
const isFull = (stream) => stream.name !== 'MUSTER_HISTORY' && (stream.bytes ?? 0) >= fullAt * stream.limitBytes;

/** @param {Status} status @param {Mode[]} modes those chosen */
export function showCluster(status, modes) {
  showNotices(status);
  showShards(status, modes);
  showCoordinators(status);
  showFleet(status);
  showRollout(status);
  showStorage(status.streams ?? []);
}

/** What needs an operator, whichever mode is chosen. @param {Status} status */
function showNotices(status) {
  const starved = status.shards.filter((shard) => shard.depth.noCapacity && shard.depth.tickets);
  const places = new Set(starved.map((shard) => `${shard.mode} in ${shard.region}`));
  const paused = status.modes.filter((mode) => mode.paused).map((mode) => mode.mode);
  const silent = status.coordinators.filter((member) => member.silentSeconds).map((member) => member.id);
  fill('notices',
    starved.length > 0 && el('p.notice.bad',
      `No server has room for ${several(sum(starved, (shard) => shard.depth.players), 'player')}: ${[...places].join(', ')}.`),
    !!status.streams?.some(isFull) && el('p.notice.bad', 'The store is nearly full, so new tickets are refused.'),
    silent.length > 0 && el('p.notice.warn', `Silent coordinators: ${silent.join(', ')}. Their shards show old figures, and are about to move.`),
    paused.length > 0 && el('p.notice.warn', `Paused by an operator: ${paused.join(', ')}. Tickets wait, and no match is made.`));
}

/** @param {Status} status @param {Mode[]} modes */
function showShards(status, modes) {
  const shards = status.shards.filter((shard) => modes.some(({ mode }) => mode === shard.mode));
  const deepest = shards.reduce((most, shard) => Math.max(most, shard.depth.tickets ?? 0), 10);
  /** @param {Shard} shard @param {number} i @param {Shard[]} bands */
  const cell = (shard, i, bands) => {
    const holder = status.coordinators.findIndex((member) => member.id === shard.coordinator), tickets = shard.depth.tickets ?? 0;
    const ratings = bands.length === 1 ? 'all' : i === 0 ? `< ${shard.to}` : i === bands.length - 1 ? `≥ ${shard.from}` : `${shard.from}–${shard.to}`;
    const element = el(`div.shard.${holder < 0 ? 'unheld' : hue(holder)}`, el('b', count(tickets)), el('small', ratings));
    element.style.setProperty('--depth', Math.sqrt(tickets / deepest).toFixed(2));
    element.title = printable(joined(' · ', shard.coordinator ?? 'no coordinator', `${decimal(shard.load)} tickets/s`,
      tickets > 0 && `oldest ${duration(shard.depth.oldestSeconds)}`));
    return element;
  };
  const rows = [...Map.groupBy(shards, (shard) => JSON.stringify([shard.mode, shard.region])).values()];
  if (rows.length > maxShardRows) rows.sort((a, b) => sum(b, (shard) => shard.depth.tickets) - sum(a, (shard) => shard.depth.tickets));
  fill('shards',
    ...rows.slice(0, maxShardRows).map((bands) => el('div.bands', el('div', el('span', bands[0].mode), el('small', bands[0].region)), ...bands.map(cell))),
    el('div.legend',
      ...status.coordinators.map((member, i) => el(`span.key.${hue(i)}`, member.id)),
      rows.length > maxShardRows && `The deepest ${maxShardRows} of ${count(rows.length)} queues. Choose a mode to see the rest.`));
}

/** @param {Status} status */
function showCoordinators(status) {
  fill('coordinators', table(['Coordinator', 'State', '>Configuration', '>Shards', '>Tickets/s'], status.coordinators.map((member, i) => [
    el(`span.key.${hue(i)}`, member.id),
    member.silentSeconds ? pill(`silent for ${duration(member.silentSeconds)}`, 'bad')
      : member.configVersion < status.configVersion ? pill('old configuration', 'warn') : pill('working', 'good'),
    count(member.configVersion), count(member.shards), decimal(member.load),
  ])));
}

/** @param {Status} status */
function showFleet({ fleet, targetBuild }) {
  /** @type {Record<string, string>} */
  const tones = { open: 'good', draining: 'warn', silent: 'bad' };
  fill('target', targetBuild ? `moved players land on ${targetBuild}` : 'game servers, by build and state');
  fill('fleet', !fleet ? empty('No game server is registered. Start a lobby-agent and a transit-agent.')
    : table(['Role', 'Region', 'Build', 'State', '>Servers', '>Players', '>In use'], fleet.map((group) => [
      words(group.role), group.region, group.build, pill(words(group.state), tones[words(group.state)]), count(group.servers), count(group.population),
      el('div.usage', `${count(group.used)} / ${count(group.capacity)}`, meter((group.used ?? 0) / (group.capacity ?? 1), hue(0))),
    ])));
}

/** @param {Status} status */
function showRollout({ rollout, migration = {}, time }) {
  const moves = !!(migration.migrated || migration.dropped || migration.inTransit) && el('p.muted',
    `All drains so far: ${several(migration.migrated ?? 0, 'player')} migrated, ${count(migration.dropped)} dropped, ` +
    `${count(migration.inTransit)} admitted to a transit hall.`);
  byId('rollout-card').classList.toggle('running', rollout?.state === 'ROLLOUT_STATE_RUNNING');
  if (!rollout) {
    fill('rollout', el('p.muted', 'There has been no rollout.'), moves);
    return;
  }
  const age = Math.max(0, Date.parse(time) - Date.parse(rollout.updated)) / 1000, state = words(rollout.state);
  const lost = state === 'running' && age > rolloutSilenceSeconds;
  const tone = lost ? 'warn' : state === 'done' ? 'good' : state === 'running' ? hue(0) : 'bad';
  fill('rollout',
    el('div.stage',
      el('span', el('b', `To build ${rollout.build}`), pill(lost ? 'not heard from' : state, tone)),
      el('b', `${count(rollout.serversDone)} of ${several(rollout.servers ?? 0, 'server')}`),
      meter(rollout.servers ? (rollout.serversDone ?? 0) / rollout.servers : Number(state === 'done'), tone)),
    el('p', joined(' · ', `${several(rollout.migrated ?? 0, 'player')} migrated`, `${count(rollout.dropped)} dropped`, rollout.detail, `as of ${duration(age)} ago`)),
    moves);
}

/** @param {Stream[]} streams */
function showStorage(streams) {
  fill('storage', streams.length === 0 ? empty('Not measured yet.') : table(['Stream', '>Messages', '>In use'], streams.map((stream) => [
    stream.name, count(stream.messages),
    el('div.usage', `${bytes(stream.bytes)} / ${bytes(stream.limitBytes)}`, meter((stream.bytes ?? 0) / stream.limitBytes, isFull(stream) ? 'bad' : hue(0))),
  ])));
}
