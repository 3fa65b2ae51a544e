// What the checks of a report share. The outcome is left on the body, for the test to read.

const failures = [];
const same = (what, actual, expected) => {
  const [is, wanted] = [actual, expected].map((value) => JSON.stringify(value, (_, own) => (typeof own === "number" ? +own.toPrecision(6) : own)));
  if (is !== wanted) failures.push(`${what}: ${is}, not ${wanted}`.replaceAll('"', "'"));
};
const has = (what, text, part) => text.includes(part) || same(what, text.slice(0, 600), part);
const all = (selector, node = document) => [...node.querySelectorAll(selector)];
const part = (title) => all("section").find((node) => node.querySelector("h2").textContent === title);
const plotIn = (node) => node.querySelector(".chart");
const captionIn = (node) => node.querySelector(".caption").textContent;
const cellsIn = (node) => all("tr", node).map((row) => all("th, td", row).map((cell) => cell.textContent));
const press = (node, text) => all("button", node).find((button) => button.textContent === text).click();

function choose(node, label, option) {
  const select = all("label", node).find((own) => own.firstChild.textContent === label).querySelector("select");
  select.value = option;
  select.onchange();
}

// The name and the text of the file that a chart's button saves.
function saved(node) {
  return new Promise((resolve) => {
    let text;
    window.Blob = class extends Blob {
      constructor(parts) {
        super(parts);
        text = parts[0];
      }
    };
    HTMLAnchorElement.prototype.click = function () {
      resolve({ name: this.download, text });
    };
    press(node, "Save as SVG");
  });
}

async function nothingClips() {
  await new Promise((resolve) => setTimeout(resolve, 100));
  const outside = all("main *").filter((node) => !node.closest(".scroll, svg, select") && node.getBoundingClientRect().right > 390.5);
  same("past the phone's edge", outside.map((node) => node.tagName), []);
  for (const plot of all(".chart")) {
    const frame = plot.getBoundingClientRect();
    const isCut = ({ left, right, width }) => width > 0 && (left < frame.left - 1 || right > frame.right + 1);
    same("labels cut off", all("text", plot).filter((text) => isCut(text.getBoundingClientRect())).map((text) => text.textContent), []);
  }
}

// Runs a page's own checks, then tries every control and saves every chart.
async function checks(charts, own) {
  await nothingClips();
  await own();
  for (const select of all("select")) {
    for (const at of [select.length - 1, 1, 0].filter((at) => at < select.length)) {
      select.selectedIndex = at;
      select.onchange();
    }
  }
  for (const node of all("th, button")) if (node.textContent !== "Save as SVG") node.click();
  const names = new Set();
  for (const plot of all(".chart")) names.add((await saved(plot.parentNode)).name);
  same("files saved", names.size, charts);
  same("requests", performance.getEntriesByType("resource").length, 0);
  document.body.dataset.outcome = failures.join("; ") || "passed";
}
