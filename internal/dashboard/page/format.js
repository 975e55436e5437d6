// Numbers and names as people read them.

/** @param {number} [n] */
export const count = (n = 0) => Math.round(n).toLocaleString('en');

/** @param {number} [n] */
export const decimal = (n = 0) => n.toLocaleString('en', { maximumFractionDigits: n < 1 ? 2 : n < 100 ? 1 : 0 });

/** @param {number} [seconds] */
export function duration(seconds = 0) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${decimal(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${count(seconds / 3600)} h`;
}

/** @param {number} [n] */
export function bytes(n = 0) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${decimal(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} n @param {string} noun */
export const several = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** Turns REASON_NO_SHOW into "no show". @param {string} [value] */
export const words = (value = '') =>
  value.replace(/^(REASON|WAITING_FOR|[A-Z]+_(STATE|ROLE))_/, '').replaceAll('_', ' ').toLowerCase();

/** @param {number} millis */
export const clock = (millis) => new Date(millis).toLocaleTimeString('en-GB');

/** @param {string} separator @param {...(string | false | undefined)} parts */
export const joined = (separator, ...parts) => parts.filter(Boolean).join(separator);

/** @template T @param {T[]} items @param {(item: T) => number | undefined} of */
export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
