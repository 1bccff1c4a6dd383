// What the controls, the keys and the pointer all do. They act on what is on the screen.
const ZOOM_RANGE = [0.25, 64];
const ZOOM_STEP = Math.SQRT2;

const chosenPlane = () => shown.series.planes[state.plane];
const chosenIndices = () => indicesOf(shown.series, chosenPlane());
const chosenPlace = () => chosenIndices().indexOf(state.point[chosenPlane().through]);

// `place` counts the cuts that there are, which in a report are not all.
function goTo(place) {
  const indices = chosenIndices();
  const index = indices[clamp(place, 0, indices.length - 1)];
  change({ point: state.point.with(chosenPlane().through, index), ...lookAt(shown.series, index) });
}

const step = (count) => goTo(chosenPlace() + count);

// A report marks where a slice most needs a look.
function lookAt(series, index) {
  if (!series.cuts) return {};
  const { look } = series.cuts[index];
  return look ? { point: [index, ...look], marked: true } : { marked: false };
}

// The new plane goes through the pixel that is being read, or else the middle of the view.
function choosePlane(plane) {
  if (!shown.series.planes[plane] || plane === state.plane) return;
  const changes = { plane, region: null, pan: [0, 0] };
  if (shown.cut && shown.plane === chosenPlane()) {
    const sizes = [shown.cut.rows, shown.cut.columns];
    const read = readPixel();
    const middle = state.pan.map((pan, i) => Math.floor((0.5 + pan) * sizes[i]));
    changes.point = pointAt((read ?? middle).map((at, i) => clamp(at, 0, sizes[i] - 1)));
    changes.marked = Boolean(read);
  }
  shown.hover = null;
  change({ ...changes, centring: state.zoom > 1 });
}

function chooseWindow(name) {
  if (name === FITTED && shown.cut) change({ window: fittedWindow() });
  else if (PRESETS[name] && shown.series.unit) change({ window: PRESETS[name] });
}

// Zooms by `factor`, and moves what was at the spot `from` on the canvas to `to`.
function moveView(factor, canvas = $("panels").querySelector("canvas"), from = null, to = from) {
  if (!shown.cut) return;
  const zoom = clamp(state.zoom * factor, ...ZOOM_RANGE);
  const { scale, sizes, room } = placement(canvas, { zoom, pan: state.pan });
  const middle = room.map((side) => side / 2);
  const held = positionAt(canvas, from ?? middle);
  const pan = (to ?? middle).map((at, i) => clamp((held[i] - (at - middle[i]) / scale[i]) / sizes[i] - 0.5, -0.5, 0.5));
  change({ zoom, pan });
}

const clearMarks = () => change({ marked: false, region: null });
const reset = () => change({ marked: false, region: null, zoom: 1, pan: [0, 0], window: null, gain: null });
