// Keeps the page current, and says so when it is not.

import { call, forgetToken, keepToken } from './api.js';
import { showCluster } from './cluster.js';
import { byId, el, empty, fill, inputById } from './dom.js';
import { clock, duration, several } from './format.js';
import { lookUp, searchFragment } from './lookup.js';
import { showQueues } from './queues.js';

/** @import {CallError, Status} from './api.js' */

const refreshMillis = 2000;
/** Figures this old are marked even if no call has failed yet. */
const staleMillis = 5000;
const themeKey = 'muster.theme';

/** @type {{status: Status, at: number} | undefined} */
let latest;
/** @type {CallError | undefined} */
let failure;
let refreshing = false;

const locked = () => failure?.code === 'unauthenticated';
const sought = () => new URLSearchParams(location.hash.slice(1)).get('find') ?? '';

async function refresh() {
  if (refreshing || locked() || document.hidden) return;
  refreshing = true;
  try {
    latest = { status: await call('GetStatus', { samples: true }), at: Date.now() };
    failure = undefined;
  } catch (error) {
    failure = /** @type {CallError} */ (error);
    if (locked()) {
      latest = undefined;
      byId('refused').hidden = !forgetToken();
    }
  }
  refreshing = false;
  showLink();
  draw();
  search();
}

function showLink() {
  const age = latest ? Date.now() - latest.at : 0;
  const state = locked() ? 'Locked' : failure?.code === 'unreachable' ? 'Disconnected'
    : failure ? 'Unavailable' : age > staleMillis ? 'Stale' : latest ? 'Live' : 'Connecting';
  document.body.dataset.link = state.toLowerCase();
  fill('link', state);
  byId('login').hidden = !locked();
  byId('cluster').hidden = !latest;
  byId('outage').hidden = ['Locked', 'Live', 'Connecting'].includes(state);
  fill('outage', el('b', `${failure?.message ?? 'The coordinator is slow to answer'}.`),
    latest && ` These figures are from ${clock(latest.at)}, ${duration(Math.round(age / 1000))} ago.`, ' The page keeps trying.');
}

function draw() {
  if (!latest) return;
  const { status } = latest, picker = inputById('mode'), chosen = picker.value;
  fill('mode', new Option('All modes', ''), ...status.modes.map(({ mode }) => Object.assign(el('option', mode), { value: mode })));
  picker.value = status.modes.some(({ mode }) => mode === chosen) ? chosen : '';
  const modes = status.modes.filter(({ mode }) => picker.value === '' || picker.value === mode);
  fill('about', `${several(status.coordinators.length, 'coordinator')} · configuration ${status.configVersion} · seen from ${status.coordinator}`);
  showQueues(status, modes, Number(inputById('window').value));
  showCluster(status, modes);
}

async function search() {
  const id = sought();
  byId('lookup').hidden = id === '' || locked();
  if (byId('lookup').hidden) return;
  const found = await lookUp(id);
  if (id === sought()) fill('found', ...found);
}

function startSearch() {
  inputById('query').value = sought();
  fill('found', empty('Looking.'));
  scrollTo(0, 0);
  search();
}

byId('search').addEventListener('submit', (event) => {
  event.preventDefault();
  const id = inputById('query').value;
  location.hash = id && searchFragment(id);
});
byId('login').addEventListener('submit', (event) => {
  event.preventDefault();
  keepToken(inputById('token').value);
  inputById('token').value = '';
  failure = undefined;
  refresh();
});
byId('theme').addEventListener('click', () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem(themeKey, (root.dataset.theme = dark ? 'light' : 'dark'));
});
byId('mode').addEventListener('change', draw);
byId('window').addEventListener('change', draw);
addEventListener('resize', draw);
addEventListener('hashchange', startSearch);
document.addEventListener('visibilitychange', refresh);

document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? '';
setInterval(() => {
  showLink();
  refresh();
}, refreshMillis);
startSearch();
refresh();
