// The chart of a statistic over a sweep's varied keys.

const MAX_LINES = 12;
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "cross", "star"];

// The values that a key takes, numbers in rising order.
function valuesOf(key, among) {
  const isNumeric = among.every((design) => typeof design.numbers[key] === "number");
  const sorted = isNumeric ? [...among].sort((a, b) => a.numbers[key] - b.numbers[key]) : among;
  return distinct(sorted.map((design) => design.values[key]));
}

// Whether one key's value settles another's, as when they are varied together.
function follows(key, leader, among) {
  const settled = new Map(among.map((design) => [design.values[leader], design.values[key]]));
  return among.every((design) => settled.get(design.values[leader]) === design.values[key]);
}

// Each cell maps a case (a trace, and the values of the keys not shown) to its row. Means compare only
// if they are over the same cases, so those that some cell lacks are left out of all.
function likeForLike(cells, metric) {
  const cases = distinct(cells.flat().flatMap((cell) => [...cell.keys()]));
  const has = (cell, name) => cell.has(name) && (cases.length === 1 || canAverage(cell.get(name), metric));
  const filled = cells.flat().filter((cell) => cases.some((name) => has(cell, name)));
  const common = cases.filter((name) => filled.every((cell) => has(cell, name)));
  const points = cells.map((line) => line.map((cell) => (filled.includes(cell) ? pointOf(common.map((name) => cell.get(name)), metric) : null)));
  return { points, common: common.map((name) => JSON.parse(name)), dropped: cases.length - common.length };
}

function overKeys() {
  // Named designs may differ in keys that have no column, so they stay out of a grid's chart.
  const inGrid = designs.filter((design) => design.inGrid);
  const all = inGrid.length > 1 ? inGrid : designs;
  const varied = [...keys.keys()].filter((key) => valuesOf(key, all).length > 1);
  if (varied.length === 0) return;
  const axesOf = (acrossAt, againstAt) => [varied[acrossAt], againstAt === acrossAt ? undefined : varied[againstAt]];
  const isShown = (key, axes) => axes.some((axis) => axis !== undefined && follows(key, axis, all));
  const menus = [
    { label: "Statistic", options: metrics },
    { label: "Trace", options: ["all traces", ...traces] },
    { label: "Across", options: varied.map((key) => keys[key]) },
    { label: "Against", options: [...varied.map((key) => keys[key]), "trace"], chosen: Math.max(0, [...varied, undefined].findIndex((key) => !isShown(key, [varied[0]]) || key === undefined)) },
    { label: "Form", options: ["lines", "heat map"] },
    ...varied.map((key) => ({
      label: keys[key],
      options: ["mean of all", ...valuesOf(key, all)],
      hidden: (_metric, _trace, acrossAt, againstAt) => isShown(key, axesOf(acrossAt, againstAt)),
    })),
  ];
  const node = section("Over the varied keys", "A key that is on no axis can be fixed at a value, or averaged over.");
  chart(node, menus, (metricAt, traceAt, acrossAt, againstAt, form, ...fixedAt) => {
    const [metric, axes] = [metrics[metricAt], axesOf(acrossAt, againstAt)];
    const [across, against] = axes;
    const others = varied.filter((key) => !isShown(key, axes));
    const fixed = others.map((key) => [key, valuesOf(key, all)[fixedAt[varied.indexOf(key)] - 1]]).filter(([, value]) => value !== undefined);
    const chosen = all.filter((design) => fixed.every(([key, value]) => design.values[key] === value));
    const chosenTraces = traceAt === 0 ? traces : [traces[traceAt - 1]];
    const [xs, ys] = [valuesOf(across, all), against === undefined ? chosenTraces : valuesOf(against, all)];
    const cells = ys.map(() => xs.map(() => new Map()));
    const [xAt, yAt] = [xs, ys].map((names) => new Map(names.map((name, position) => [name, position])));
    for (const design of chosen) {
      for (const trace of chosenTraces) {
        const cell = cells[yAt.get(against === undefined ? trace : design.values[against])][xAt.get(design.values[across])];
        const name = [against === undefined ? null : trace, design.config, ...others.map((key) => design.values[key])];
        cell.set(JSON.stringify(name), rowOf(trace, design));
      }
    }
    const { points, common, dropped } = likeForLike(cells, metric);

    const nameOf = (axis) => varied.filter((key) => key === axis || follows(key, axis, all)).map((key) => keys[key]).join(" with ");
    const [xName, yName] = [nameOf(across), against === undefined ? "trace" : nameOf(against)];
    const taken = (at) => distinct(common.map((name) => name[at]));
    const ranges = others.map((key, at) => `${keys[key]} = ${listed(taken(at + 2))}`);
    const sentences = [
      `${titleOf(metric)} over ${xName} and ${yName}.`,
      common.length === 0 && "The points have no trace and keys in common, so no mean of theirs would compare. Choose a trace, or fix the other keys.",
      common.length > 0 && tracesNote(against === undefined ? chosenTraces : taken(0)),
      common.length > 0 && ranges.length > 0 && `${ranges.join("; ")}.`,
      common.length > 1 && `Each point is the ${meansOf(metric)[0]} mean of the same ${common.length} runs.`,
      common.length > 0 && dropped > 0 && `Left out, because some point lacks them: ${counted(dropped, "combination")} of trace and keys.`,
      baselineNote(metric),
      ...pointsKey(points),
    ];
    const name = [metric, xName, yName, traceAt > 0 && chosenTraces[0], ...fixed.flatMap(([key, value]) => [keys[key], value])];
    const xaxis = namedAxis(xs, { title: xName, range: [-0.5, xs.length - 0.5] });
    if (form === 1 || ys.length > MAX_LINES) {
      const { trace, shapes } = heatMap(points, titleOf(metric));
      const yaxis = namedAxis(ys, { title: yName, range: [-0.5, ys.length - 0.5] });
      return { traces: [trace], layout: { height: Math.min(800, Math.max(400, 24 * ys.length)), shapes, xaxis, yaxis }, sentences, name };
    }
    const line = (line, rank) => ({
      name: labelOf(against === undefined ? ys[rank] : `${keys[against]}=${ys[rank]}`),
      y: line.map((point) => point?.value ?? null),
      error_y: errorBars(line),
      text: line.map((point) => point?.marks ?? ""),
      textposition: "top right",
      mode: "lines+markers+text",
      marker: { size: 9, symbol: SYMBOLS[rank % SYMBOLS.length], color: colourOf(rank) },
    });
    return { traces: points.map(line), layout: { showlegend: true, xaxis, yaxis: { title: titleOf(metric) } }, sentences, name };
  });
}
