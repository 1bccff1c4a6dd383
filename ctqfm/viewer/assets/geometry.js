// Between the grid, a plane's pixels and the screen. `grid.py` lays the grid out.

// The numbers of the cuts that a plane has. A report has only some.
function indicesOf(series, plane) {
  if (series.cuts) return Object.keys(series.cuts).map(Number);
  const count = plane.through ? series.shape[plane.through] : series.numbers.length;
  return Array.from({ length: count }, (_, index) => index);
}

function nearestIndex(values, target) {
  const distance = (index) => Math.abs(values[index] - target);
  return values.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}

// A cut's layers as the screen shows them, row by row, with their difference.
function turned(cut, series, plane) {
  const swapped = plane.axes[0] > plane.axes[1];
  const [rows, columns] = swapped ? [cut.shape[1], cut.shape[0]] : cut.shape;
  const [down, across] = swapped ? [1, rows] : [columns, 1];
  const [flipDown, flipAcross] = plane.flips;
  const turn = (stored) => {
    if (!(swapped || flipDown || flipAcross)) return stored;
    const values = new Float32Array(stored.length);
    for (let y = 0, i = 0; y < rows; y++) {
      const start = (flipDown ? rows - 1 - y : y) * down;
      for (let x = 0; x < columns; x++) values[i++] = stored[start + (flipAcross ? columns - 1 - x : x) * across];
    }
    return values;
  };
  const layers = Object.fromEntries(Object.entries(cut.layers).map(([name, stored]) => [name, turn(stored)]));
  const { before, after } = layers;
  if (after) layers.difference = before.map((value, i) => series.words.sign * (value - after[i]));
  const mm = plane.axes.map((axis) => series.mm[axis] * (cut.shrunk ?? 1));
  return { ...cut, layers, rows, columns, mm };
}

// Where the shown cut's first pixel lies on each of the grid's axes.
function offsets() {
  return shown.plane.through ? [0, 0, 0] : [0, ...shown.series.shifts[shown.cut.index]];
}

function flipped(pixel) {
  const sizes = [shown.cut.rows, shown.cut.columns];
  return pixel.map((at, i) => (shown.plane.flips[i] ? sizes[i] - 1 - at : at));
}

// A pixel is a row and a column of the turned cut.
function pointAt(pixel) {
  const { series, plane } = shown;
  const point = [...state.point];
  flipped(pixel).forEach((at, i) => {
    const axis = plane.axes[i];
    point[axis] = axis ? at + offsets()[axis] : series.sliceAt[at];
  });
  if (point[0] < 0) point[0] = state.point[0]; // a gap between slices
  return point;
}

function pixelOf(point) {
  const { series, plane } = shown;
  return flipped(plane.axes.map((axis) => (axis ? point[axis] - offsets()[axis] : nearestIndex(series.sliceAt, point[0]))));
}

// A position is a pixel with fractions: the first pixel's centre is at (0.5, 0.5).
// On a canvas it lies at `origin + position * scale`, in CSS pixels, down and then across.
function placement(canvas, { zoom, pan } = state) {
  const { rows, columns, mm } = shown.cut;
  const sizes = [rows, columns];
  const room = [canvas.clientHeight, canvas.clientWidth];
  const perMm = zoom * Math.min(...room.map((side, i) => side / (sizes[i] * mm[i])));
  const scale = mm.map((each) => each * perMm);
  const origin = room.map((side, i) => side / 2 - (0.5 + pan[i]) * sizes[i] * scale[i]);
  return { perMm, scale, origin, sizes, room };
}

function positionAt(canvas, spot) {
  const { scale, origin } = placement(canvas);
  return spot.map((at, i) => (at - origin[i]) / scale[i]);
}

function pixelAt(canvas, spot) {
  const pixel = positionAt(canvas, spot).map(Math.floor);
  return pixel.every((at, i) => at >= 0 && at < placement(canvas).sizes[i]) ? pixel : null;
}
