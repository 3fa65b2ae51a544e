// The report of one run.

const MAX_STALL_BARS = 24;
const MEBIBYTE = 2 ** 20;
const total = data.total.statistics;
const launchName = (launch, at) => `${launch.index}: ${data.kernels[at]}`;

function launches() {
  const node = section("Launches", "Occupancy is the mean share of warp slots in use. Click a heading to sort.");
  const names = data.launches.map(launchName);
  if (names.length > 1) {
    chart(node, "launches", [], () => [
      [{ type: "bar", y: data.launches.map((launch) => launch.cycles), hovertext: names.map(plain), hoverinfo: "y+text" }],
      { height: 280, xaxis: namedAxis(data.launches.map((launch) => String(launch.index)), { title: "Launch" }), yaxis: { title: "Core cycles" } },
    ]);
  }
  const shown = ["ipc", "occupancy", "simd_efficiency", "l1.miss_rate", "l2.miss_rate"];
  const rows = data.launches.map((launch, at) => [
    launch.index,
    data.kernels[at],
    launch.cycles,
    launch.warp_instructions,
    ...shown.map((name) => launch.statistics[name]),
    launch.grid.join("×"),
    launch.block.join("×"),
    `${launch.blocks_per_sm} (${launch.occupancy_limit})`,
  ]);
  table(node, ["Launch", "Kernel", "Cycles", "Warp instructions", ...shown, "Grid", "Block", "Blocks per SM (limit)"], rows);
}

function stalls() {
  const bars = data.launches.map((launch, at) => [launchName(launch, at), launch.statistics, launch.cycles]);
  const longest = new Set([...bars].sort((a, b) => b[2] - a[2]).slice(0, MAX_STALL_BARS));
  const which = bars.length > MAX_STALL_BARS ? ` The ${MAX_STALL_BARS} longest launches are shown.` : "";
  const node = section("Stalls", `Every issue slot of every cycle is charged to one cause.${which}`);
  chart(node, "stalls", [], () => stallBars([["whole run", total], ...(bars.length > 1 ? bars.filter((bar) => longest.has(bar)) : [])]));
}

function traffic() {
  const node = section("Memory traffic", "Bytes that crossed each level, and how each cache did.");
  const series = (name, counters) => ({
    type: "bar",
    orientation: "h",
    name,
    y: ["Crossbar", "DRAM"],
    x: counters.map((counter) => (total[counter] ?? 0) / MEBIBYTE),
    texttemplate: "%{x:.2f}",
  });
  chart(node, "traffic", [], () => [
    [series("toward the SMs", ["crossbar.reply_bytes", "dram.read_bytes"]), series("toward memory", ["crossbar.request_bytes", "dram.write_bytes"])],
    { height: 240, xaxis: { title: "Traffic (MiB)" }, yaxis: { autorange: "reversed" } },
  ]);
  const caches = Object.keys(total).filter((name) => name.endsWith(".accesses")).map((name) => name.slice(0, -".accesses".length));
  const row = (cache) => [cache, total[`${cache}.accesses`], total[`${cache}.misses`], total[`${cache}.miss_rate`], total[`${cache}.mpki`]];
  table(node, ["Cache", "Accesses", "Misses", "Miss rate", "Misses per 1,000 instructions"], caches.filter((cache) => `${cache}.misses` in total).map(row));
}

function activity() {
  const { interval_cycles: interval, series } = data.activity;
  const names = Object.keys(series);
  if (names.length === 0) return;
  const node = section("Activity over time", `Means over intervals of ${readable(interval)} cycles.`);
  const chosen = Math.max(0, names.indexOf("warp_instructions"));
  chart(node, "activity", [{ label: "Counter", options: names, chosen }], (which) => {
    const counts = series[names[which]];
    const end = (at) => Math.min((at + 1) * interval, data.total.cycles);
    const rates = counts.map((count, at) => count / Math.max(1, end(at) - at * interval));
    const line = { x: [0, ...counts.map((_, at) => end(at))], y: [rates[0], ...rates], mode: "lines", line: { shape: "vh" }, fill: "tozeroy" };
    return [[line], { height: 320, xaxis: { title: "Time (core cycles)" }, yaxis: { title: `${names[which]} per cycle`, rangemode: "tozero" } }];
  });
}

function hotLines() {
  const slots = sum(Object.entries(total).filter(([name]) => name.startsWith("slots.")).map(([, count]) => count));
  const row = (line) => [(100 * line.slots) / slots, line.place, line.main_stall, line.warp_instructions, line.l1_accesses, line.l1_misses];
  const columns = ["Issue slots (%)", "Line", "Main stall", "Warp instructions", "L1 accesses", "L1 misses"];
  if (data.ptxLines.length === 0) {
    section("Hottest lines", "Replay with --profile to see them. Source lines need a program built with -lineinfo.");
  }
  for (const [title, lines] of [["Hottest source lines", data.sourceLines], ["Hottest PTX lines", data.ptxLines]]) {
    if (lines.length > 0) table(section(title, "The slots in which a line issued or was waited on."), columns, lines.map(row));
  }
}

const given = Object.entries(data.options ?? {}).filter(([, value]) => value !== null && value !== false);
const options = given.map(([name, value]) => `, --${name.replaceAll("_", "-")}${value === true ? "" : ` ${value}`}`).join("");
heading(data.status === "complete" ? data.program : `${data.program} (${data.status})`, `Trace ${data.traceHash}${data.build ? `, build ${data.build}` : ""}${options}`, [
  ["core cycles", data.total.cycles],
  ["warp instructions", data.total.warp_instructions],
  ["thread instructions per cycle", total.ipc],
  ["occupancy", percent(total.occupancy)],
  ["DRAM busy", percent(total["dram.utilization"])],
]);
warnings(data.warnings);
launches();
stalls();
traffic();
activity();
hotLines();
table(
  section("All statistics", "For the whole run."),
  ["Statistic", "Value", "Unit", "Definition"],
  Object.entries(total).map(([name, value]) => [name, value, data.definitions[name]?.unit, data.definitions[name]?.definition]),
);
table(section("Design", "Every key of the config."), ["Key", "Value"], data.config);
