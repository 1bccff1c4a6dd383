// Draws layers and marks on a canvas.
const MARK_COLOUR = "#ffc857";
const REGION_COLOUR = "#4fe08a";
const SHARP_FROM = 5; // screen pixels to an image pixel, past which smoothing would only blur
const HEAT = [[70, 10, 110], [190, 55, 85], [250, 140, 10], [250, 250, 160]];

function heat(share) {
  const at = clamp(share, 0, 1) * (HEAT.length - 1);
  const stop = Math.min(Math.floor(at), HEAT.length - 2);
  return HEAT[stop].map((from, i) => from + (at - stop) * (HEAT[stop + 1][i] - from));
}

// The overlay grows more opaque with its value, so that the anatomy shows where it is low.
const HEAT_TABLE = Array.from({ length: 256 }, (_, i) => [...heat(i / 255), 255 * Math.min(0.15 + i / 255, 0.7)]);
const pictures = {};

// A layer at its own size. It is made again only when the cut or the window changes.
function picture(name) {
  const { layers, rows, columns } = shown.cut;
  const [low, high] = name === "overlay" ? [0, overlayTop()] : limits(name);
  const made = (pictures[name] ??= { canvas: document.createElement("canvas") });
  if (made.cut === shown.cut && made.low === low && made.high === high) return made.canvas;
  const image = new ImageData(columns, rows);
  const [values, data, scale] = [layers[name], image.data, 255 / (high - low)];
  for (let i = 0, at = 0; i < values.length; i++, at += 4) {
    if (Number.isNaN(values[i])) continue;
    data[at] = data[at + 1] = data[at + 2] = (values[i] - low) * scale;
    data[at + 3] = 255;
    if (name === "overlay") data.set(HEAT_TABLE[data[at]], at);
  }
  Object.assign(made.canvas, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);
  return Object.assign(made, { cut: shown.cut, low, high }).canvas;
}

// With two layers, the divider parts them.
function paint(canvas, names) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!shown.cut) return;
  const context = canvas.getContext("2d");
  const { scale, origin, sizes } = placement(canvas);
  context.scale(canvas.width / width, canvas.height / height);
  context.imageSmoothingEnabled = Math.min(...scale) < SHARP_FROM;
  const edges = names.length > 1 ? [0, state.split * width, width] : [0, width];
  names.forEach((name, side) => {
    context.save();
    context.beginPath();
    context.rect(edges[side], 0, edges[side + 1] - edges[side], height);
    context.clip();
    for (const layer of hasOverlay(name) ? [name, "overlay"] : [name]) {
      if (!shown.cut.layers[layer]) continue;
      context.drawImage(picture(layer), origin[1], origin[0], sizes[1] * scale[1], sizes[0] * scale[0]);
    }
    context.restore();
  });
  paintMarks(context, canvas, names.length > 1 && edges[1]);
}

function paintMarks(context, canvas, divider) {
  const { scale, origin, perMm } = placement(canvas);
  const centre = (pixel) => pixel.map((at, i) => origin[i] + (at + 0.5) * scale[i]).reverse();
  const stroke = (colour, path) => {
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.stroke(new Path2D(path));
  };
  const circle = ([x, y], r) => `M${x - r} ${y}a${r} ${r} 0 0 0 ${2 * r} 0a${r} ${r} 0 0 0 ${-2 * r} 0`;
  if (divider !== false) {
    const y = 0.7 * canvas.clientHeight;
    stroke(MARK_COLOUR, `M${divider} 0v${canvas.clientHeight}${circle([divider, y], 11)}`);
  }
  if (state.marked) {
    const [x, y] = centre(pixelOf(state.point));
    stroke(MARK_COLOUR, `M${x - 26} ${y}h14m24 0h14M${x} ${y - 26}v14m0 24v14`);
  }
  if (state.region) stroke(REGION_COLOUR, circle(centre(state.region.centre), state.region.radius * perMm));
}
