// The controls above the images. They are always set from the state, so they cannot disagree with it.
const CUSTOM = "Custom";

// `options` is pairs of a value and its text.
function fill(select, options, value) {
  const content = JSON.stringify(options);
  if (select.dataset.content !== content) {
    select.dataset.content = content;
    select.replaceChildren(...options.map(([each, text]) => new Option(text, each)));
  }
  select.value = value;
}

function setNumber(input, value) {
  if (!input.dataset.typing) input.value = value;
}

const offer = (id, wanted) => ($(id).closest("label").hidden = !wanted);

function drawControls() {
  const { series, plane, cut } = shown;
  $("series").value = state.series;
  $("title").textContent = supply.listed[state.series].title;
  $("tools").inert = $("slices").inert = !series;
  if (!series) return setNumber($("number"), "");
  const { words } = series;
  const indices = indicesOf(series, plane);
  const index = state.point[plane.through];
  fill($("plane"), series.planes.map(({ name }, i) => [i, name]), state.plane);
  $("plane").disabled = series.planes.length < 2;
  $("plane").title = series.flat && `There are no other planes, as ${series.flat}.`;
  const layouts = { all: "Side by side", divider: "Divider", ...words };
  fill($("layout"), Object.keys(LAYOUTS).map((name) => [name, layouts[name]]), state.layout);
  const presets = series.unit ? Object.keys(PRESETS) : [];
  const preset = presets.find((name) => `${PRESETS[name]}` === `${state.window}`) ?? CUSTOM;
  fill($("preset"), [...presets, FITTED, CUSTOM].map((name) => [name, name]), preset);
  $("preset").lastElementChild.hidden = true;
  fill($("gain"), GAINS.map((gain) => [gain, `×${gain}`]), state.gain);
  ["width", "level"].forEach((id, i) => setNumber($(id), state.window?.[i] ?? ""));
  $("tool").value = state.tool;
  $("overlay").checked = state.overlay;
  $("overlay-name").textContent = series.overlay;
  offer("layout", words.after);
  offer("gain", words.after);
  if (cut) offer("overlay", cut.layers.overlay);
  Object.assign($("slice"), { max: indices.length - 1, value: indices.indexOf(index) });
  $("noun").textContent = [series.noun, "Row", "Column"][plane.through];
  setNumber($("number"), plane.through ? index + 1 : series.numbers[index]);
}

function goToNumber(number) {
  const numbers = chosenIndices().map((index) => (chosenPlane().through ? index + 1 : shown.series.numbers[index]));
  goTo(nearestIndex(numbers, number));
}

// What is half typed is left alone, and what cannot be used is put back.
function onNumber(id, use) {
  $(id).oninput = () => ($(id).dataset.typing = "yes");
  $(id).onblur = () => delete $(id).dataset.typing;
  $(id).onchange = () => {
    delete $(id).dataset.typing;
    if (shown.cut && Number.isFinite($(id).valueAsNumber)) use($(id).valueAsNumber);
    refresh();
  };
}

$("series").append(...supply.listed.map(({ title }, i) => new Option(title, i)));
$("series").onchange = () => chooseSeries(Number($("series").value));
$("plane").onchange = () => shown.series && choosePlane(Number($("plane").value));
$("layout").onchange = () => change({ layout: $("layout").value });
$("tool").onchange = () => change({ tool: $("tool").value });
$("preset").onchange = () => shown.series && chooseWindow($("preset").value);
$("gain").onchange = () => change({ gain: Number($("gain").value) });
$("overlay").onchange = () => change({ overlay: $("overlay").checked });
$("slice").oninput = () => shown.series && goTo($("slice").valueAsNumber);
$("previous").onclick = () => shown.series && step(-1);
$("next").onclick = () => shown.series && step(1);
$("zoom-in").onclick = () => moveView(ZOOM_STEP);
$("zoom-out").onclick = () => moveView(1 / ZOOM_STEP);
$("reset").onclick = reset;
$("controls").onsubmit = (event) => event.preventDefault();
onNumber("width", (width) => width > 0 && change({ window: state.window.with(0, width) }));
onNumber("level", (level) => change({ window: state.window.with(1, level) }));
onNumber("number", goToNumber);
