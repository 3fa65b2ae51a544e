// Stacked bars of issue slots, in which a cause has the same colour in every chart.

const SLOTS = "slots.";
const CAUSE_COLOURS = {
  issued: "#009e73",
  memory_data: "#0072b2",
  memory_pipeline: "#56b4e9",
  atomic: "#332288",
  fence: "#88ccbb",
  dependence: "#e69f00",
  arithmetic_pipeline: "#d55e00",
  instruction_miss: "#882255",
  fetch: "#cc79a7",
  barrier: "#f0e442",
  policy: "#999933",
  mechanism: "#661100",
  device_runtime: "#000000",
  draining: "#6b7280",
  no_warp: "#9ca3af",
  idle: "#d7dbe2",
};
// A cause that is under this share of every bar is drawn as part of "other".
const MIN_CAUSE_SHARE = 0.005;
const SCALE_MENU = { label: "Bars", options: ["share of slots", "scaled with time"] };

const causeColour = (cause) => CAUSE_COLOURS[cause] ?? colourOf(COLOURS.length + sum([...cause].map((letter) => letter.codePointAt(0))));

// Each bar has a `name`, its `statistics` and its `time`. With a `timeTitle`, its length is that time.
function stallBars(bars, timeTitle) {
  const shares = bars.map(({ statistics }) => {
    const slots = Object.entries(statistics).filter(([name, count]) => name.startsWith(SLOTS) && count > 0);
    const all = sum(slots.map(([, count]) => count));
    return new Map(slots.map(([name, count]) => [name.slice(SLOTS.length), count / all]));
  });
  const present = distinct(shares.flatMap((share) => [...share.keys()]));
  const causes = distinct([...Object.keys(CAUSE_COLOURS), ...present.sort()]).filter((cause) => present.includes(cause));
  const isLarge = (cause) => shares.some((share) => share.get(cause) >= MIN_CAUSE_SHARE);
  const series = (name, group, color) => ({
    type: "bar",
    orientation: "h",
    name: plain(name),
    y: [...bars.keys()],
    x: shares.map((share, at) => (timeTitle ? bars[at].time : 100) * sum(group.map((cause) => share.get(cause) ?? 0))),
    marker: { color, line: { color: "#fff", width: 0.5 } },
    hovertemplate: timeTitle ? "%{x:,.4~r}" : "%{x:.1f}%",
  });
  const traces = causes.filter(isLarge).map((cause) => series(cause, [cause], causeColour(cause)));
  if (!causes.every(isLarge)) traces.push(series("other", causes.filter((cause) => !isLarge(cause)), "#f3e9d8"));
  const xaxis = timeTitle ? { title: timeTitle, rangemode: "tozero" } : { title: "Share of issue slots (%)", range: [0, 100] };
  const yaxis = namedAxis(bars.map(({ name }) => name), { autorange: "reversed" });
  return { traces, layout: { barmode: "stack", showlegend: true, height: (isNarrow() ? 260 : 150) + 24 * bars.length, xaxis, yaxis } };
}

function causeDefinitions(parent) {
  const causes = Object.entries(data.definitions).filter(([name]) => name.startsWith(SLOTS));
  const lines = causes.map(([name, { definition }]) => `${name.slice(SLOTS.length)}: ${definition}`);
  fold(parent, "What each cause means", lines).querySelectorAll("li").forEach((line, at) => {
    line.className = "cause";
    line.style.borderColor = causeColour(causes[at][0].slice(SLOTS.length));
  });
}
