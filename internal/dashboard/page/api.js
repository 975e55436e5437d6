// The admin API, as its JSON has it: a field whose value is zero or empty is absent.

/**
 * @typedef {{tickets?: number, players?: number, oldestSeconds?: number, noCapacity?: boolean}} Depth
 * @typedef {'queued'|'assigned'|'arrived'|'returned'|'cancelled'|'expired'|'failed'|'matches'|'waitSeconds'|'spread'|'teamGap'} Count
 * @typedef {{time: string, seconds: number, tallies?: Record<string, Partial<Record<Count, number>>>}} Sample
 * @typedef {{mode: string, paused?: boolean, depth: Depth}} Mode
 * @typedef {{mode: string, region: string, from?: number, to: number, coordinator?: string, load?: number, depth: Depth}} Shard
 * @typedef {{id: string, configVersion: number, shards?: number, load?: number, silentSeconds?: number}} Coordinator
 * @typedef {{role: string, region?: string, build?: string, state: string, servers: number, population?: number,
 *   capacity?: number, used?: number}} FleetGroup
 * @typedef {{build?: string, state?: string, servers?: number, serversDone?: number, migrated?: number, dropped?: number,
 *   detail?: string, updated: string}} Rollout
 * @typedef {{name: string, bytes?: number, limitBytes: number, messages?: number}} Stream
 * @typedef {{coordinator: string, configVersion: number, time: string, coordinators: Coordinator[], shards: Shard[],
 *   modes: Mode[], fleet?: FleetGroup[], migration?: {inTransit?: number, migrated?: number, dropped?: number},
 *   targetBuild?: string, rollout?: Rollout, streams?: Stream[], samples?: Sample[]}} Status
 *
 * @typedef {{id: string, rating?: number}} Player
 * @typedef {{id: string, state: string, mode?: string, matchId?: string, reason?: string, detail?: string, waitSeconds?: number,
 *   movedTo?: string, waiting?: {cause: string, detail?: string, estimatedSeconds?: number},
 *   readyCheck?: {accepted?: number, players: number}}} Ticket
 * @typedef {{lobby: string, ticket: Ticket, trace?: string, timeline?: {secondsAgo?: number, what: string, matchId?: string}[],
 *   request?: {players: Player[], region?: string, build?: string, latency?: Record<string, number>}}} TicketReport
 * @typedef {{player: Player, team?: string, role?: string, state: string, reason?: string, lobby: string, waitSeconds?: number}} Seat
 * @typedef {{server?: string, match: {id: string, state: string, reason?: string, mode: string, region?: string,
 *   spread?: number, teamGap?: number, seats?: Seat[]}}} MatchReport
 *
 * @typedef {{GetStatus: Status, FindTickets: {tickets?: TicketReport[]}, FindMatch: MatchReport}} Replies
 */

/** A little longer than a coordinator takes to give up by itself. */
const timeoutMillis = 6000;
const tokenKey = 'muster.token';

/** A failed call. Its code is Connect's, or "unreachable" if no coordinator answered. */
export class CallError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(tokenKey, token);
}

/** @returns {boolean} whether there was one */
export function forgetToken() {
  const had = sessionStorage.getItem(tokenKey) !== null;
  sessionStorage.removeItem(tokenKey);
  return had;
}

/**
 * @template {keyof Replies} Method
 * @param {Method} method
 * @param {object} request
 * @returns {Promise<Replies[Method]>}
 */
export async function call(method, request) {
  const token = sessionStorage.getItem(tokenKey);
  let response, reply;
  try {
    response = await fetch(`muster.v1.AdminService/${method}`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json', ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeoutMillis),
    });
    reply = await response.json();
  } catch {
    throw new CallError('unreachable', 'The coordinator does not answer');
  }
  if (!response.ok) throw new CallError(reply.code, `The coordinator cannot answer: ${reply.message}`);
  return reply;
}
