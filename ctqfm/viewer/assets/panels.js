// The figures that hold the images: their number and size, and the labels on and under them.
const LAYOUTS = {
  all: [["before"], ["after"], ["difference"]],
  divider: [["before", "after"], ["difference"]],
  before: [["before"]],
  after: [["after"]],
  difference: [["difference"]],
};
const UNDER_A_PANEL = 72; // CSS pixels for the colour bar and the caption
const SMALLEST_PANEL = 200;

const layout = () => LAYOUTS[shown.series?.words.after ? state.layout : "before"];
const setTexts = (nodes, texts) => nodes.forEach((node, i) => (node.textContent = texts[i] ?? ""));

// As many columns as make the images largest in what is left of the window.
function arrange(count) {
  const panels = $("panels");
  const width = panels.clientWidth;
  const tall = shown.cut ? (shown.cut.rows * shown.cut.mm[0]) / (shown.cut.columns * shown.cut.mm[1]) : 1;
  const room = innerHeight - (panels.getBoundingClientRect().top + scrollY);
  const options = Array.from({ length: count }, (_, i) => {
    const fitting = room / Math.ceil(count / (i + 1)) - UNDER_A_PANEL;
    return { columns: i + 1, fitting, size: Math.min((tall * width) / (i + 1), fitting) };
  });
  const { columns, fitting } = NARROW.matches
    ? { columns: 1, fitting: Math.min(tall * width, 0.75 * screen.height) }
    : options.reduce((best, each) => (each.size > best.size ? each : best));
  // Spare height is of use only when zoomed in.
  const most = (1.25 * Math.max(tall, 1) * width) / columns;
  const height = Math.max(Math.min(fitting, most), SMALLEST_PANEL);
  const styles = {
    "--columns": columns,
    "--height": `${Math.floor(height)}px`,
    "--printed-columns": count > 1 && tall > 0.4 ? 2 : 1,
    "--printed-ratio": Math.max(1 / Math.max(tall, 1), width / columns / height),
  };
  for (const [name, value] of Object.entries(styles)) panels.style.setProperty(name, value);
}

function drawPanels() {
  const panels = $("panels");
  while (panels.children.length > layout().length) panels.lastElementChild.remove();
  while (panels.children.length < layout().length) panels.append($("panel").content.cloneNode(true));
  arrange(layout().length);
  layout().forEach((names, i) => {
    const panel = panels.children[i];
    panel.dataset.layers = names.join(" ");
    panel.classList.toggle("empty", !shown.cut);
    paint(panel.querySelector("canvas"), names);
    if (shown.cut) label(panel, names);
  });
  drawReadouts();
}

function label(panel, names) {
  const { words, overlay } = shown.series;
  const [grey, coloured] = panel.querySelectorAll(".bar");
  const [low, high] = limits(names[0]);
  const scale = (values) => values.map((value) => withUnit(figure(rounded(value, 4))));
  setTexts(panel.querySelectorAll(".side"), shown.plane.sides);
  setTexts(panel.querySelectorAll(".corner b"), names.map((name) => words[name]));
  setTexts([...grey.children], scale([low, (low + high) / 2, high]));
  coloured.hidden = !names.some(hasOverlay);
  if (!coloured.hidden) setTexts([...coloured.children], [...scale([0]), overlay, ...scale([overlayTop()])]);
  panel.querySelector("figcaption").textContent = names[0] === "difference" ? words.caption : "";
  const canvas = panel.querySelector("canvas");
  canvas.ariaLabel = `${names.map((name) => words[name]).join(" and ")}, ${shown.cut.name}`;
  drawRuler(panel.querySelector(".ruler"), canvas);
}

// The longest round length that is under a third of the panel.
function drawRuler(ruler, canvas) {
  const { perMm } = placement(canvas);
  const most = canvas.clientWidth / 3 / perMm;
  const mm = [5, 2, 1].map((digit) => digit * 10 ** Math.floor(Math.log10(most))).find((each) => each <= most);
  ruler.textContent = `${rounded(mm)} ${hasMm() ? "mm" : "pixels"}`;
  ruler.style.width = `${(100 * mm * perMm) / canvas.clientWidth}%`;
}

function drawReadouts() {
  if (!shown.cut) return;
  for (const panel of $("panels").children) {
    setTexts(panel.querySelectorAll("output"), panel.dataset.layers.split(" ").map(readout));
  }
}

$("panels").style.setProperty("--heat", `linear-gradient(to right, ${HEAT.map((colour) => `rgb(${colour})`)})`);
