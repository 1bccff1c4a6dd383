// The value at a pixel, and a region's mean and standard deviation, as text.

// To a hundredth in HU, and otherwise to five digits.
function figure(value) {
  const text = shown.series.unit ? Number(value.toFixed(2)) : rounded(value, 5);
  return String(text).replace("-", "−");
}

const withUnit = (text) => `${text} ${shown.series.unit}`.trim();
const hasMm = () => shown.plane.axes.every((axis) => shown.series.measured[axis]);

// The indices of the pixels whose centres lie in the circle.
function regionPixels({ centre, radius }) {
  const { rows, columns, mm } = shown.cut;
  const [[top, bottom], [left, right]] = [rows, columns].map((size, i) =>
    [-1, 1].map((side) => clamp(centre[i] + side * Math.ceil(radius / mm[i]), 0, size - 1)));
  const inside = [];
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      if (Math.hypot((y - centre[0]) * mm[0], (x - centre[1]) * mm[1]) <= radius + 1e-6) inside.push(y * columns + x);
    }
  }
  return inside;
}

function statistics(layer, pixels) {
  const values = pixels.map((i) => layer[i]).filter(Number.isFinite);
  if (values.length < 2) return "no values in the circle";
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const squares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  const deviation = Math.sqrt(squares / (values.length - 1));
  const across = hasMm() ? `, ⌀ ${rounded(2 * state.region.radius)} mm` : "";
  return `mean ${withUnit(figure(mean))}\nSD ${withUnit(figure(deviation))}\n${values.length} pixels${across}`;
}

// The pointer's pixel or, once it has left, the one that was clicked.
function readPixel() {
  const pixel = shown.hover ? pixelAt(shown.hover.canvas, shown.hover.spot) : null;
  return pixel ?? (state.marked ? pixelOf(state.point) : null);
}

function readout(name) {
  const { layers, rows, columns } = shown.cut;
  if (!layers[name]) return "no image";
  const pixel = readPixel();
  const lines = [];
  if (pixel && pixel[0] >= 0 && pixel[0] < rows && pixel[1] >= 0 && pixel[1] < columns) {
    const at = (layer) => {
      const value = layer[pixel[0] * columns + pixel[1]];
      return Number.isFinite(value) ? withUnit(figure(value)) : "no value";
    };
    lines.push(at(layers[name]));
    if (hasOverlay(name)) lines.push(`${shown.series.overlay.toLowerCase()} ${at(layers.overlay)}`);
  }
  if (state.region) lines.push(statistics(layers[name], regionPixels(state.region)));
  return lines.join("\n");
}
