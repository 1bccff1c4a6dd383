// The mouse, the wheel and fingers on the images.
const CLICK_PIXELS = 4; // a press that moves less is a click
const DIVIDER_REACH = { mouse: 10, touch: 28 };
const DOUBLING_PIXELS = 200; // how far to drag to double the window's width or the zoom
const PIXELS_A_SLICE = 12;
const WHEEL_A_SLICE = 40; // a notch is 100 or more, and a touchpad sends many small steps

const spots = new Map(); // of the pointers that are down, by their id
let drag = null;
let wheeled = 0;

function spotOf(event, canvas) {
  const { top, left } = canvas.getBoundingClientRect();
  return [event.clientY - top, event.clientX - left];
}

// Each is given the drag's start, and the pointer's spot now and just before.
const TOOLS = {
  window({ start, window: [width, level] }, spot) {
    const [down, across] = spot.map((at, i) => (at - start[i]) / DOUBLING_PIXELS);
    change({ window: tidy([clamp(width * 2 ** across, 1e-30, 1e30), level + (down * width) / 2]) });
  },
  pan: ({ canvas }, spot, last) => moveView(1, canvas, last, spot),
  zoom: ({ canvas, start }, spot, last) => moveView(2 ** ((last[0] - spot[0]) / DOUBLING_PIXELS), canvas, start),
  slices: ({ start, place }, spot) => goTo(place + Math.round((spot[0] - start[0]) / PIXELS_A_SLICE)),
  divider: ({ canvas }, spot) => change({ split: clamp(spot[1] / canvas.clientWidth, 0, 1) }),
  region({ canvas, start }, spot) {
    const [centre, edge] = [start, spot].map((each) => positionAt(canvas, each).map(Math.floor));
    const radius = Math.hypot(...edge.map((at, i) => (at - centre[i]) * shown.cut.mm[i]));
    change({ region: { centre, radius } });
  },
};

// A slice that cannot be read leaves no image, and must not stop the way to the next.
function toolFor(event, canvas, spot) {
  if (!shown.cut) return "slices";
  if (event.button === 1 || event.shiftKey) return "pan";
  if (event.button === 2) return "zoom";
  const isDivided = canvas.closest("figure").dataset.layers.includes(" ");
  const reach = DIVIDER_REACH[event.pointerType] ?? DIVIDER_REACH.mouse;
  return isDivided && Math.abs(spot[1] - state.split * canvas.clientWidth) < reach ? "divider" : state.tool;
}

function pinch(canvas, before, now) {
  const middle = ([a, b]) => a.map((at, i) => (at + b[i]) / 2);
  const apart = ([a, b]) => Math.hypot(a[0] - b[0], a[1] - b[1]) || 1;
  moveView(apart(now) / apart(before), canvas, middle(before), middle(now));
}

function onCanvas(type, handle) {
  const listener = (event) => event.target.matches("canvas") && shown.series && handle(event, event.target);
  $("panels").addEventListener(type, listener, { passive: false });
}

onCanvas("pointerdown", (event, canvas) => {
  event.preventDefault();
  document.activeElement?.blur();
  canvas.setPointerCapture(event.pointerId);
  const start = spotOf(event, canvas);
  spots.set(event.pointerId, start);
  const tool = toolFor(event, canvas, start);
  drag = spots.size > 1 ? null : { canvas, start, tool, window: state.window, place: chosenPlace() };
});

onCanvas("pointermove", (event, canvas) => {
  const spot = spotOf(event, canvas);
  shown.hover = event.pointerType === "touch" ? null : { canvas, spot };
  if (!spots.has(event.pointerId)) return drawReadouts();
  const [before, last] = [[...spots.values()], spots.get(event.pointerId)];
  if (drag && !drag.moved && Math.hypot(spot[0] - last[0], spot[1] - last[1]) < CLICK_PIXELS) return;
  spots.set(event.pointerId, spot);
  if (spots.size > 1) pinch(canvas, before, [...spots.values()]);
  else if (drag && (shown.cut || drag.tool === "slices")) TOOLS[drag.tool](Object.assign(drag, { moved: true }), spot, last);
});

onCanvas("pointerup", (event, canvas) => {
  const pixel = shown.cut && drag && !drag.moved && event.button === 0 && pixelAt(canvas, drag.start);
  if (pixel) change({ point: pointAt(pixel), marked: true });
});

for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => {
    spots.delete(event.pointerId);
    drag = null;
  });
}

onCanvas("pointerout", () => {
  shown.hover = null;
  drawReadouts();
});

// A touchpad's pinch arrives as the wheel with Ctrl.
onCanvas("wheel", (event, canvas) => {
  event.preventDefault();
  const pixels = event.deltaMode ? Math.sign(event.deltaY) * WHEEL_A_SLICE : event.deltaY;
  if (event.ctrlKey || event.metaKey) {
    return moveView(ZOOM_STEP ** clamp(-pixels / WHEEL_A_SLICE, -1, 1), canvas, spotOf(event, canvas));
  }
  wheeled += pixels;
  if (Math.abs(wheeled) < WHEEL_A_SLICE) return;
  step(Math.sign(wheeled));
  wheeled = 0;
});

onCanvas("contextmenu", (event) => event.preventDefault());
