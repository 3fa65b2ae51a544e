// A table that sorts by a click on a heading, and can be filtered when it is long.
// A cell is a number, text, nothing, or an object whose `summary` unfolds to its `lines`.

const PAGE_ROWS = 200;
const FILTER_FROM_ROWS = 10;

function table(parent, columns, rows) {
  const controls = element(parent, "div", "", "controls");
  const filter = element(element(controls, "label", "Filter"), "input");
  controls.hidden = rows.length < FILTER_FROM_ROWS;
  const node = element(element(parent, "div", "", "scroll"), "table");
  const header = element(element(node, "thead"), "tr");
  const body = element(node, "tbody");
  const more = element(parent, "button");
  const classes = columns.map((_, at) => (rows.some((row) => typeof row[at] === "number") ? "number" : ""));
  const isFractional = (cell) => typeof cell === "number" && !Number.isInteger(cell);
  // Decimal points line up in a column of like values. One that mixes counts and ratios keeps each as it is.
  const aligned = columns.map((_, at) => rows.some((row) => isFractional(row[at])) && rows.every((row) => !(row[at] >= 1e4)));
  const keepsDigits = (number) => number === 0 || Math.abs(number) >= 0.1;
  const text = (cell, at) =>
    cell?.lines?.join(" ") ?? (aligned[at] && typeof cell === "number" && keepsDigits(cell) ? cell.toFixed(3) : readable(cell));
  const searched = new Map();
  let limit = PAGE_ROWS;

  // A row as it is shown, and with its numbers ungrouped.
  function textOf(row) {
    if (!searched.has(row)) searched.set(row, [...row.map(text), ...row.filter(Number.isInteger)].join(" ").toLowerCase());
    return searched.get(row);
  }

  function fill() {
    const words = filter.value.toLowerCase().split(" ").filter(Boolean);
    const matching = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    body.replaceChildren();
    for (const row of matching.slice(0, limit)) {
      const line = element(body, "tr");
      row.forEach((cell, at) => (cell?.lines ? fold(element(line, "td"), cell.summary, cell.lines) : element(line, "td", text(cell, at), classes[at])));
    }
    more.textContent = `Show more (${limit} of ${readable(matching.length)} rows)`;
    more.hidden = matching.length <= limit;
  }

  function sortBy(cell, at) {
    const sign = cell.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.children) other.ariaSort = null;
    cell.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) => (typeof a === "number" ? a - b : naturally(text(a, at), text(b, at)));
    rows.sort((a, b) => (a[at] == null) - (b[at] == null) || sign * order(a[at], b[at]));
    fill();
  }

  columns.forEach((name, at) => {
    const cell = element(header, "th", name, classes[at]);
    cell.tabIndex = 0;
    cell.onclick = () => sortBy(cell, at);
    cell.onkeydown = (event) => event.key === "Enter" && sortBy(cell, at);
  });
  filter.oninput = fill;
  more.onclick = () => {
    limit += PAGE_ROWS;
    fill();
  };
  fill();
}
