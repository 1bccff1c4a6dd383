"use strict";
const $ = (id) => document.getElementById(id);
const all = JSON.parse($("data").textContent);
const WINDOWS_HU = {
  "Soft tissue": [-160, 240], Liver: [-15, 135], Lung: [-1350, 150], Bone: [-500, 1300], Brain: [0, 80],
};
const COLOURS = ["#f0a030", "#50b0f0"];
const short = (value) => Number(value.toPrecision(3)).toString();
let latest = 0;

// Undoes `_packed` in report.py.
async function unpack({ shape: [rows, columns], low, step, data }) {
  const packed = new Blob([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))]);
  const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Float32Array(rows * columns);
  for (let i = 0, level = 0; i < values.length; i++) {
    level = (level + bytes[i] + 256 * bytes[values.length + i] - 128) & 0xffff;
    values[i] = low + step * level;
  }
  return { rows, columns, values };
}

function paint(canvas, { rows, columns }, aspect, [low, high], valueAt) {
  Object.assign(canvas, { width: columns, height: rows });
  canvas.style.aspectRatio = aspect;
  const picture = new ImageData(columns, rows).data.fill(255);
  for (let i = 0; i < rows * columns; i++) {
    picture.fill((255 * (valueAt(i) - low)) / (high - low || 1), 4 * i, 4 * i + 3);
  }
  const context = canvas.getContext("2d");
  context.putImageData(new ImageData(picture, columns), 0, 0);
  return context;
}

function plot(series, current) {
  const top = Math.max(...series.noise.flatMap((row) => row.slice(1))) * 1.1 || 1;
  const x = (index) => 50 + (540 * (index + 0.5)) / series.count;
  const y = (value) => 230 - (220 * value) / top;
  const add = (tag, attributes, text = "") => {
    const node = document.createElementNS($("noise").namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    $("noise").append(node);
  };
  $("noise").replaceChildren();
  add("path", { d: `M50 10V230H590M${x(current)} 10V230`, fill: "none", stroke: "#555b63" });
  for (const value of [0, top / 2.2, top / 1.1]) {
    add("text", { x: 44, y: y(value) + 4, "text-anchor": "end" }, short(value));
  }
  add("text", { x: 50, y: 248 }, "1");
  add("text", { x: 590, y: 248, "text-anchor": "end" }, series.count);
  COLOURS.forEach((colour, side) => {
    const points = series.noise.map((row) => [x(row[0]), y(row[side + 1])]);
    add("polyline", { points: points.join(" "), fill: "none", stroke: colour });
    for (const [cx, cy] of points) add("circle", { cx, cy, r: 2.5, fill: colour });
    add("text", { x: 240 + 100 * side, y: 248, style: `fill:${colour}` }, series.labels[side]);
  });
}

async function draw() {
  const turn = ++latest;
  const series = all[$("series").selectedIndex];
  const slice = series.slices[$("slice").value];
  slice.images ??= Promise.all([slice.after, slice.removed, slice.map].map(unpack));
  const [after, removed, map] = await slice.images;
  if (turn !== latest) return;
  const [first, second] = series.labels;
  const unit = series.inHu ? " HU" : "";
  const window = WINDOWS_HU[$("window").value] ?? slice.range;
  const split = ($("split").value / 100) * after.columns;
  const context = paint($("compare"), after, slice.aspect, window, (i) =>
    i % after.columns < split ? after.values[i] + removed.values[i] : after.values[i]);
  context.fillStyle = COLOURS[0];
  if (split > 0 && split < after.columns) context.fillRect(Math.round(split), 0, 1, after.rows);
  const reach = 3 * slice.rms || 1;
  paint($("removed"), removed, slice.aspect, [-reach, reach], (i) => removed.values[i]);
  const most = map.values.reduce((a, b) => Math.max(a, b));
  paint($("map"), map, slice.aspect, [0, most], (i) => map.values[i]);
  plot(series, slice.index);
  const shrunk = slice.shrunk > 1 ? ` Shrunk ${slice.shrunk} times, which hides noise.` : "";
  $("place").textContent = `${slice.index + 1} of ${series.count} (${series.slices.length} shown)`;
  $("compare-caption").textContent =
    `${first} on the left, ${second.toLowerCase()} on the right, from ${window.map(short).join(" to ")}${unit}.${shrunk}`;
  $("removed-caption").textContent =
    `${first} minus ${second.toLowerCase()}, ±${short(reach)}${unit}. Anatomy that shows here was changed or lost.`;
  $("map-caption").textContent = `${slice.mapName}, from 0 to ${short(most)}${unit}.`;
  $("noise-caption").textContent = `Estimated noise along the series${unit && ", in HU"}.`;
  document.body.dataset.drawn = turn;
}

function choose() {
  const series = all[$("series").selectedIndex];
  const kept = $("window").value;
  const names = [...(series.inHu ? Object.keys(WINDOWS_HU) : []), "Whole range"];
  $("window").replaceChildren(...names.map((name) => new Option(name, name, false, name === kept)));
  $("slice").max = series.slices.length - 1;
  $("slice").value = series.slices.length >> 1;
  draw();
}

$("series").append(...all.map((series) => new Option(series.title)));
$("series").onchange = choose;
$("window").onchange = $("slice").oninput = $("split").oninput = draw;
$("compare").onwheel = $("removed").onwheel = (event) => {
  event.preventDefault();
  $("slice").value = Number($("slice").value) + Math.sign(event.deltaY);
  draw();
};
$("compare").onpointerdown = $("compare").onpointermove = (event) => {
  if (!event.buttons) return;
  $("split").value = (100 * event.offsetX) / $("compare").clientWidth;
  draw();
};
choose();
