// The search: one id is tried as a player's, a ticket's and a match's.

import { call, CallError } from './api.js';
import { el, empty, hue, pill, table } from './dom.js';
import { count, duration, joined, words } from './format.js';

/** @import {MatchReport, TicketReport} from './api.js' */
/** @import {Child} from './dom.js' */

/** @type {Record<string, string>} */
const tones = { arrived: 'good', running: 'good', cancelled: 'muted', ended: 'muted', left: 'muted', expired: 'warn', failed: 'bad', aborted: 'bad', revoked: 'bad' };

/** @type {Record<string, string>} */
const causes = { rule: 'a rule', 'better match': 'a better match', capacity: 'a server', operator: 'an operator', migration: 'a move' };

/** @param {string} state */
const statePill = (state) => pill(words(state), tones[words(state)] ?? hue(0));

/** The part of the page's address that names a search. @param {string} id */
export const searchFragment = (id) => `#${new URLSearchParams({ find: id })}`;

/** @param {string} id */
function link(id) {
  const anchor = el('a', id);
  anchor.setAttribute('href', searchFragment(id));
  return anchor;
}

/** @param {string} id @returns {Promise<Child[]>} */
export async function lookUp(id) {
  try {
    const [ofPlayer, withId, match] = await Promise.all([
      call('FindTickets', { playerId: id }),
      call('FindTickets', { ticketId: id }),
      call('FindMatch', { matchId: id }).catch((error) => (error.code === 'not_found' ? undefined : Promise.reject(error))),
    ]);
    const reports = new Map([...(ofPlayer.tickets ?? []), ...(withId.tickets ?? [])].map((r) => [JSON.stringify([r.lobby, r.ticket.id]), r]));
    if (reports.size > 0 || match) return [...[...reports.values()].map(ticketView), match && matchView(match)];
    return [empty(`No player, ticket or match has the id “${id}”. A few minutes after one ends, it is only in muster history.`)];
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    return [el('p.notice.bad', `${error.message}.`)];
  }
}

/** @param {Record<string, Child>} entries those without a value are left out */
const facts = (entries) => el('dl', ...Object.entries(entries).flatMap(([name, value]) => (value ? [el('dt', name), el('dd', value)] : [])));

/** @param {TicketReport} report */
function ticketView({ ticket, lobby, request, timeline = [], trace }) {
  const { waiting, readyCheck } = ticket;
  return el('article',
    el('h3', `Ticket ${ticket.id}`, statePill(ticket.state)),
    waiting && el(`p.notice.why.${hue(0)}`, el('b', `Waiting for ${causes[words(waiting.cause)] ?? words(waiting.cause)}`), joined('', waiting.detail && `: ${waiting.detail}`, '.',
      waiting.estimatedSeconds !== undefined && ` About ${duration(waiting.estimatedSeconds)} more.`)),
    facts({
      Players: request && el('span.list', ...request.players.map((player) => el('span', link(player.id), ` (${Math.round(player.rating ?? 0)})`))),
      Mode: ticket.mode,
      Lobby: lobby,
      Region: request?.region,
      Pings: Object.entries(request?.latency ?? {}).map(([region, ms]) => `${region} ${count(ms)} ms`).join(', '),
      Build: request?.build,
      Waited: duration(ticket.waitSeconds),
      'Ready check': readyCheck && `${count(readyCheck.accepted)} of ${readyCheck.players} accepted`,
      Reason: joined(': ', words(ticket.reason), ticket.detail),
      Match: ticket.matchId && link(ticket.matchId),
      'Moved to': ticket.movedTo,
      Trace: trace,
    }),
    el('ol.timeline', ...timeline.map((moment) =>
      el('li', el('small', `${duration(moment.secondsAgo)} ago`), el('span', moment.what, ' ', moment.matchId && link(moment.matchId))))));
}

/** @param {MatchReport} report */
function matchView({ match, server }) {
  return el('article',
    el('h3', `Match ${match.id}`, statePill(match.state)),
    facts({ Mode: match.mode, Region: match.region, Server: server, Spread: count(match.spread), 'Team gap': count(match.teamGap), Reason: words(match.reason) }),
    el('div.scroll', table(['Team', 'Player', '>Rating', 'Lobby', '>Waited', 'Seat'], (match.seats ?? []).map((seat) => [
      joined(', ', seat.team, seat.role), link(seat.player.id), String(Math.round(seat.player.rating ?? 0)), seat.lobby, duration(seat.waitSeconds),
      el('span', statePill(seat.state), ' ', words(seat.reason)),
    ]))));
}
