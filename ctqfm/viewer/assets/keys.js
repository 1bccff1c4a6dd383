// The keyboard. The help in viewer.html lists these.
const PLANE_NAMES = { a: ["Axial", "Slices"], c: ["Coronal", "Along rows"], s: ["Sagittal", "Along columns"] };
const TOOL_KEYS = { w: "window", p: "pan", z: "zoom", l: "slices", m: "region" };

const KEYS = {
  arrowup: () => step(-1),
  arrowleft: () => step(-1),
  arrowdown: () => step(1),
  arrowright: () => step(1),
  pageup: () => step(-10),
  pagedown: () => step(10),
  home: () => goTo(0),
  end: () => goTo(Infinity),
  "+": () => moveView(ZOOM_STEP),
  "=": () => moveView(ZOOM_STEP),
  "-": () => moveView(1 / ZOOM_STEP),
  t: () => change({ layout: state.layout === "before" ? "after" : "before" }),
  d: () => change({ layout: state.layout === "divider" ? "all" : "divider" }),
  u: () => change({ overlay: !state.overlay }),
  r: reset,
  escape: clearMarks,
  "[": () => chooseSeries(state.series - 1),
  "]": () => chooseSeries(state.series + 1),
};
[FITTED, ...Object.keys(PRESETS)].forEach((name, digit) => (KEYS[digit] = () => chooseWindow(name)));
for (const [key, tool] of Object.entries(TOOL_KEYS)) KEYS[key] = () => change({ tool });
for (const [key, names] of Object.entries(PLANE_NAMES)) {
  KEYS[key] = () => choosePlane(shown.series.planes.findIndex(({ name }) => names.includes(name)));
}

// A list keeps the keys only if it was reached with Tab. After a click they go on changing slices.
let isTabbing = false;
addEventListener("pointerdown", () => (isTabbing = false));

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  isTabbing ||= key === "tab";
  if (key === "enter" && event.target.matches("[type=number]")) event.target.blur();
  const isTyping = event.target.matches(isTabbing ? "[type=number], select" : "[type=number]");
  // Some keyboards need AltGr, which counts as Ctrl and Alt, for the brackets.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(key);
  const canAct = shown.series || "[]".includes(key);
  if (isTyping || isShortcut || event.metaKey || !canAct || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key]();
});
