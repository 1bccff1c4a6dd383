// What the user has chosen, and its place in the browser's history.
const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const NARROW = matchMedia("(max-width: 40rem)");
const SAVE_DELAY_MS = 150; // browsers limit how often the history may change

// `point` is a slice, and a row and column of the grid. A `window` of null is yet to be fitted.
const FOR_EACH_SERIES = {
  plane: null, point: null, marked: false, region: null, zoom: 1, pan: [0, 0], window: null, gain: null,
};
const state = {
  series: 0,
  layout: NARROW.matches ? "divider" : "all",
  tool: matchMedia("(pointer: coarse)").matches ? "slices" : "window",
  split: 0.5,
  overlay: false,
  ...FOR_EACH_SERIES,
};

// What is on the screen: a series' description, one of its planes, and a cut turned to that plane.
const shown = { series: null, plane: null, cut: null, hover: null };
const hasOverlay = (name) => Boolean(state.overlay && shown.cut?.layers.overlay && name === shown.series.overlaid);

let saving;

function change(changes) {
  Object.assign(state, changes);
  // Nothing may act on one series with another's state.
  if (!state.point || state.series !== shown.series?.number) Object.assign(shown, { series: null, cut: null });
  clearTimeout(saving);
  saving = setTimeout(() => remember("replaceState"), SAVE_DELAY_MS);
  refresh();
}

// Back returns to the series before, as it was left.
function chooseSeries(series) {
  if (!supply.listed[series]) return;
  remember("replaceState");
  change({ ...FOR_EACH_SERIES, series });
  remember("pushState");
}

function remember(method) {
  history[method]({ state, data: $("data").textContent.length }, "", `#${supply.listed[state.series].key}`);
}

// A report may have been written anew since, with other series and slices.
function recall() {
  const series = Math.max(supply.listed.findIndex(({ key }) => `#${key}` === location.hash), 0);
  const saved = history.state?.data === $("data").textContent.length && history.state.state;
  change(saved?.series === series ? saved : { ...FOR_EACH_SERIES, series });
}
