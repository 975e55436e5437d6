// Builds elements. Every string becomes a text node, so nothing from the API is ever parsed as markup.

/** @typedef {Node | string | false | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Spells out the characters that would hide or reorder text, as the command line does.
 * @param {string} text
 */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (hidden) =>
    hidden.split('').map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`).join(''));

/** @param {Child[]} children */
const nodes = (children) => children.flatMap((child) => (!child ? [] : typeof child === 'string' ? new Text(printable(child)) : child));

/**
 * @param {string} selector a tag with classes, such as "span.pill.good"
 * @param {...Child} children
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodes(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...nodes(children));
  return element;
}

/**
 * Makes an element hold the children. It touches only what differs, so that a refresh keeps the
 * user's selection, focus and tooltips.
 * @param {string} id
 * @param {...Child} children
 */
export function fill(id, ...children) {
  reconcile(byId(id), nodes(children));
}

/** @param {Node} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.appendChild(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) reconcile(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {string[]} headings one that starts with ">" is a column of numbers
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @param {string} tag @param {Child[]} cells */
  const row = (tag, cells) => el('tr', ...cells.map((cell, i) => el(headings[i][0] === '>' ? `${tag}.number` : tag, cell || '–')));
  return el('table',
    el('thead', row('th', headings.map((heading) => heading.replace('>', '')))),
    el('tbody', ...rows.map((cells) => row('td', cells))));
}

/** @param {number} share from 0 to 1 @param {string} tone */
export function meter(share, tone) {
  const level = el('i');
  level.style.width = `${(100 * Math.min(1, share || 0)).toFixed(1)}%`;
  return el(`div.meter.${tone}`, level);
}

/** @param {string} text @param {string} tone */
export const pill = (text, tone) => el(`span.pill.${tone}`, text);

/** @param {string} text */
export const empty = (text) => el('p.empty', text);

/** The class that gives the nth of several things its colour. @param {number} n */
export const hue = (n) => `hue${n % 8}`;
