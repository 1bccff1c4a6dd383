// Brings the screen into line with the state. One load runs at a time, always of the latest choice.
let loading = false;
let stale = false;

async function refresh() {
  stale = true;
  if (loading) return;
  loading = true;
  $("viewer").ariaBusy = "true";
  while (stale) {
    stale = false;
    await new Promise(requestAnimationFrame);
    await update().catch(showFailure);
  }
  loading = false;
  $("viewer").ariaBusy = "false";
}

async function update() {
  const number = state.series;
  if (!shown.series) {
    show("", "Reading the series");
    const series = { ...(await supply.describe(number)), number };
    if (state.series !== number) return;
    shown.series = series;
  }
  const { series } = shown;
  if (!state.point) Object.assign(state, opening(series));
  const plane = series.planes[state.plane];
  const index = state.point[plane.through];
  if (shown.plane !== plane || shown.cut?.index !== index) {
    if (shown.plane !== plane) Object.assign(shown, { plane, cut: null });
    const cut = await supply.cut(number, plane.through, index);
    if (shown.series !== series || series.planes[state.plane] !== plane) return;
    if (cut.progress) {
      stale = true;
      return show("", cut.progress);
    }
    const onward = index + (index < shown.cut?.index ? -1 : 1);
    shown.cut = { ...turned(cut, series, plane), index };
    if (indicesOf(series, plane).includes(onward)) supply.cut(number, plane.through, onward).catch(() => {});
  }
  settle();
  const indices = indicesOf(series, plane);
  const count = `${indices.indexOf(index) + 1} of ${indices.length}`;
  show(`${plane.name} · ${shown.cut.name} (${count}${series.cuts ? " in this report" : ""})`, shown.cut.note);
  document.body.dataset.firstImageMs ??= Math.round(performance.now());
}

// The slices' own plane: at the middle or, in a report, where a look is most needed.
function opening(series) {
  const index = series.first ?? series.numbers.length >> 1;
  const plane = series.planes.findIndex(({ through }) => through === 0);
  return { plane, point: [index, series.shape[1] >> 1, series.shape[2] >> 1], ...lookAt(series, index) };
}

// What could not be chosen before there were pixels.
function settle() {
  const { layers, rows, columns } = shown.cut;
  state.window ??= firstWindow();
  if (layers.difference) state.gain ??= fittedGain(state.window[0]);
  if (state.centring) {
    state.pan = pixelOf(state.point).map((at, i) => (at + 0.5) / [rows, columns][i] - 0.5);
    state.centring = false;
  }
}

function show(place, note) {
  $("place").textContent = place;
  $("note").textContent = note;
  // Its height only grows, so that a note of another length does not move the images in a drag.
  $("status").style.minHeight = `${$("status").offsetHeight}px`;
  drawControls();
  drawPanels();
}

// No image is left on the screen under another slice's controls.
function showFailure(error) {
  if (stale) return;
  shown.cut = null;
  show("", error.message);
}

addEventListener("resize", () => {
  $("status").style.minHeight = "";
  refresh();
});
addEventListener("popstate", recall);
addEventListener("pageshow", refresh);
recall();
