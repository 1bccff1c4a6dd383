// Which values are black and white. A window is a width and a level.
const PRESETS = {
  "Soft tissue": [400, 40], Liver: [150, 60], Lung: [1500, -600], Bone: [1800, 400], Brain: [80, 40],
};
const FITTED = "Fit the slice";
const GAINS = [0.5, 1, 2, 4, 8, 16, 32, 64, 128];
const SAMPLED_PIXELS = 20000;

function sample(values) {
  const stride = Math.ceil(values.length / SAMPLED_PIXELS) | 1; // odd, so as not to follow a column
  return values.filter((value, i) => i % stride === 0 && Number.isFinite(value)).sort();
}

const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0;
const rounded = (value, digits = 3) => Number(value.toPrecision(digits));

// To a thousandth of the window's width, and in HU to whole numbers where that is finer than needed.
function tidy([width, level]) {
  const decimals = clamp(2 - Math.floor(Math.log10(width)), 0, 40);
  return [width, level].map((value) => Number(value.toFixed(decimals)));
}

// The image's values without the lowest, which is the padding where there is any.
function content() {
  const all = sample(shown.cut.layers.after ?? shown.cut.layers.before);
  const above = all.filter((value) => value > all[0]);
  return shown.series.unit && above.length > all.length / 20 && above[0] < above.at(-1) ? above : all;
}

function fittedWindow() {
  const values = content();
  let [low, high] = [quantile(values, 0.005), quantile(values, 0.995)];
  if (low === high) [low, high] = [quantile(values, 0), quantile(values, 1)];
  return tidy([high - low || 1, (low + high) / 2]);
}

// Soft tissue, unless that would show next to nothing, as for a lung's inside or a piece of metal.
function firstWindow() {
  const values = content();
  const [low, high] = limits("after", PRESETS["Soft tissue"]);
  const inside = values.filter((value) => value > low && value < high).length;
  const above = values.filter((value) => value >= high).length;
  const suits = shown.series.unit && inside > values.length / 50 && 3 * inside > above;
  return suits ? PRESETS["Soft tissue"] : fittedWindow();
}

// The gain at which the difference nearly fills its window.
function fittedGain(width) {
  const sizes = sample(shown.cut.layers.difference.map(Math.abs)).filter((size) => size > 0);
  const wanted = sizes.length ? width / (2.5 * quantile(sizes, 0.98)) : 4;
  return GAINS[nearestIndex(GAINS.map(Math.log), Math.log(wanted))];
}

// The difference's window follows the images', about zero.
function limits(layer, [width, level] = state.window) {
  if (layer === "difference") return [-width / 2 / state.gain, width / 2 / state.gain];
  return [level - width / 2, level + width / 2];
}

function overlayTop() {
  return (shown.cut.overlayTop ??= rounded(quantile(sample(shown.cut.layers.overlay), 0.995), 2) || 1);
}
