// A chart with its menus and its caption, which saves as an SVG that stands alone.

// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000"];
const GREY = "#b9bfc9";
const FONT = "Helvetica, Arial, sans-serif";
const SVG = "http://www.w3.org/2000/svg";
const SAVED_WIDTH = 900;
const CAPTION = { size: 12, leading: 16, characters: 130, margin: 10 };

const isNarrow = () => main.clientWidth < 700;
// Past the palette, hues step by the golden angle, so that neighbours differ.
const colourOf = (rank) => COLOURS[rank] ?? `hsl(${Math.round(137.5 * rank) % 360}, 55%, ${rank % 2 ? 35 : 62}%)`;
const labelOf = (text) => plain(shorten(text, isNarrow() ? 40 : 110));

// A menu of one choice. `read` gives the index.
function selectMenu(controls, { label, options, chosen = 0 }, changed) {
  const select = element(element(controls, "label", label), "select");
  for (const option of options) element(select, "option", option);
  select.selectedIndex = chosen;
  select.onchange = changed;
  return { node: select.parentNode, read: () => select.selectedIndex };
}

// A menu of any number of choices. `read` gives their indices.
function checkMenu(controls, { label, options, chosen }, changed) {
  const node = element(controls, "details", "", "choices");
  element(node, "summary", label);
  for (const [text, checked] of [["All", true], ["None", false]]) {
    element(node, "button", text).onclick = () => {
      for (const box of boxes) box.checked = checked;
      changed();
    };
  }
  const list = element(node, "div", "", "scroll");
  const boxes = options.map((option, at) => {
    const line = element(list, "label");
    const box = Object.assign(element(line, "input"), { type: "checkbox", checked: chosen.includes(at), onchange: changed });
    line.append(option);
    return box;
  });
  return { node, read: () => [...boxes.keys()].filter((at) => boxes[at].checked) };
}

// `draw` gets what is chosen in each menu. It returns Plotly's traces and layout, the sentences of a
// caption, and the words of a file name. A menu shows unless its `hidden` says otherwise.
function chart(parent, menus, draw) {
  const controls = element(parent, "div", "", "controls");
  const plot = element(parent, "div", "", "chart");
  const caption = element(parent, "p", "", "note caption");
  const inputs = menus.map((menu) => (Array.isArray(menu.chosen) ? checkMenu : selectMenu)(controls, menu, redraw));
  let fileName;
  element(controls, "button", "Save as SVG").onclick = async () => {
    const file = new Blob([await standaloneSvg(plot, caption.textContent)], { type: "image/svg+xml" });
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: fileName }).click();
  };

  function redraw() {
    const choices = inputs.map((input) => input.read());
    menus.forEach((menu, at) => (inputs[at].node.hidden = menu.options.length < 2 || Boolean(menu.hidden?.(...choices))));
    const { traces, layout, sentences, name } = draw(...choices);
    const title = (text = "") => ({ text: wrapped(text, 42).map(plain).join("<br>"), standoff: 10 });
    const axis = (own = {}) => ({ automargin: true, gridcolor: "#e8ebf0", ...own, title: title(own.title) });
    const common = {
      height: 400,
      colorway: COLOURS,
      font: { family: FONT, size: isNarrow() ? 10 : 13 },
      margin: { l: 10, r: 20, t: 10, b: 10 },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
      hoverlabel: { namelength: -1 },
    };
    const full = { ...common, ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis) };
    plot.style.height = `${full.height}px`;
    caption.textContent = sentences.filter(Boolean).join(" ");
    fileName = fileNameOf(name, caption.textContent + JSON.stringify(choices));
    Plotly.react(plot, traces, full, { responsive: true, displayModeBar: false });
  }
  redraw();
}

// The words say what a chart shows, and a hash tells apart two views that they do not.
function fileNameOf(words, view) {
  const hash = [...view].reduce((hash, letter) => (31 * hash + letter.codePointAt(0)) >>> 0, 0);
  const stem = words.filter(Boolean).join("-").replace(/[^\p{L}\p{N}._]+/gu, "-");
  return `${stem.slice(0, 100)}-${hash.toString(36)}.svg`;
}

function wrapped(text, width) {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, "g")) ?? [];
}

async function standaloneSvg(plot, caption) {
  const height = plot.clientHeight;
  const url = await Plotly.toImage(plot, { format: "svg", width: SAVED_WIDTH, height });
  const image = new DOMParser().parseFromString(decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
  const add = (tag, attributes) => {
    const node = image.documentElement.appendChild(image.createElementNS(SVG, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const lines = wrapped(caption, CAPTION.characters);
  const below = CAPTION.leading * lines.length + CAPTION.margin;
  add("rect", { y: height, width: SAVED_WIDTH, height: below, fill: "#fff" });
  lines.forEach((line, at) => {
    const place = { x: CAPTION.margin, y: height + CAPTION.leading * (at + 1) };
    add("text", { ...place, "font-family": FONT, "font-size": CAPTION.size, fill: "#444" }).textContent = line;
  });
  image.documentElement.setAttribute("height", height + below);
  image.documentElement.setAttribute("viewBox", `0 0 ${SAVED_WIDTH} ${height + below}`);
  return new XMLSerializer().serializeToString(image);
}

// An axis with a tick for each name. Positions stand for the names, which may repeat or look like numbers.
function namedAxis(names, rest = {}) {
  const every = Math.ceil(names.length / 60);
  const positions = [...names.keys()].filter((position) => position % every === 0);
  const ticktext = positions.map((at) => plain(shorten(names[at], isNarrow() ? 22 : 60)));
  return { tickmode: "array", tickvals: positions, ticktext, showgrid: false, zeroline: false, ...rest };
}

// Error bars for points that may have a `low` and a `high` beside their `value`.
function errorBars(points) {
  if (!points.some((point) => point?.low != null)) return undefined;
  const reach = (end) => points.map((point) => (point?.[end] == null ? null : Math.abs(point[end] - point.value)));
  return { type: "data", symmetric: false, array: reach("high"), arrayminus: reach("low"), color: "#1c2330", thickness: 1 };
}

// Plotly would draw a heat map as a picture, so its cells are shapes here.
function heatMap(cells, title) {
  const [dark, light] = [[0, 34, 78], [254, 232, 56]];
  const drawn = cells.flatMap((line, y) => line.flatMap((cell, x) => (cell ? [{ ...cell, x, y }] : [])));
  const values = drawn.map((cell) => cell.value);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0]));
  const level = (cell) => (high > low ? (cell.value - low) / (high - low) : 0.5);
  const blend = (share) => `rgb(${dark.map((part, at) => Math.round(part + share * (light[at] - part)))})`;
  const shapes = drawn.map((cell) => ({
    type: "rect",
    layer: "below",
    ...{ x0: cell.x - 0.5, x1: cell.x + 0.5, y0: cell.y - 0.5, y1: cell.y + 0.5 },
    fillcolor: blend(level(cell)),
    line: { width: 1, color: "#fff" },
  }));
  const fits = cells[0].length <= (isNarrow() ? 5 : 14) && cells.length <= 30;
  const colorbar = { title: { text: plain(shorten(title, 50)), side: "right" }, thickness: 14 };
  const trace = {
    mode: "markers+text",
    x: drawn.map((cell) => cell.x),
    y: drawn.map((cell) => cell.y),
    text: drawn.map((cell) => (fits ? readable(cell.value) : "") + cell.marks),
    textfont: { color: drawn.map((cell) => (level(cell) < 0.5 ? "#fff" : "#000")) },
    hovertext: values.map(readable),
    hoverinfo: "text",
    marker: { opacity: 0, color: values, colorscale: [[0, blend(0)], [1, blend(1)]], showscale: true, colorbar },
  };
  return { trace, shapes };
}
