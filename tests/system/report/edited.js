checks(3, async () => {
  has("baseline", all("main > .note")[0].textContent, "the true baseline, whose rows are not in this table");

  const side = part("Designs side by side");
  press(side, "All");
  same("designs in one chart", plotIn(side).data.length, 11);
  const bars = (name) => plotIn(side).data.find((series) => series.name === name);
  same("speed-ups and means", bars("100 · 2 · 1").y, [25, 25, 25, 25]);
  same("error bars", bars("100 · 2 · 1").error_y.array, [2.5, 2.5, 2.5, 2.5]);
  same("marks of a capped point", bars("100 · 2 · 1").text, ["", "†", "†", "†"]);
  same("no mean without every trace", bars("20 · 8 · 4").y, [null, 80, null, null]);
  choose(side, "Statistic", "cycles");
  same("another statistic", bars("100 · 2 · 1").y, [160000, 160000, 160000]);

  // Only trace b on four channels has every cell.
  const grid = part("Over the varied keys");
  same("numeric order", plotIn(grid).layout.xaxis.ticktext, ["4", "20", "100"]);
  same("like for like", plotIn(grid).data.map((line) => line.y), [[4, 20, 100], [16, 80, 400]]);
  has("what was kept", captionIn(grid), "Trace: b. dram.channels = 4.");
  choose(grid, "dram.channels", "1");
  same("a fixed key", plotIn(grid).data.map((line) => line.y), [[null, 5, 25], [4, 20, 100]]);
  same("marks on lines", plotIn(grid).data[1].text, ["", "", "†"]);
  choose(grid, "Form", "heat map");
  const { name, text } = await saved(grid);
  has("file name", name, "speedup-sm.count-l1.ways-dram.channels-1");
  same("pictures in the SVG", text.includes("<image"), false);
  const words = all("text", new DOMParser().parseFromString(text, "image/svg+xml")).map((node) => node.textContent).join(" ");
  for (const fact of ["Traces: a, b.", "dram.channels = 1.", "geometric mean", "Baseline: the true baseline.", "† capped."]) has("caption", words, fact);
  await nothingClips();

  const slots = part("Stalls");
  const series = (cause) => plotIn(slots).data.find((own) => own.name === cause);
  const colours = ["a", "b"].map((trace, at) => {
    choose(slots, "Show", `${trace}, on each design`);
    return series(["fetch", "barrier"][at]).marker.color;
  });
  same("each cause's own colour", colours, [CAUSE_COLOURS.fetch, CAUSE_COLOURS.barrier]);
  has("marks on stall bars", plotIn(slots).layout.yaxis.ticktext[0], "† 100");
  choose(slots, "Bars", "scaled with time");
  same("scaled with time", [series("issued").x[0], series("barrier").x[0]], [40000, 120000]);

  has("a warning's count", part("Warnings").textContent, "10 of 21 points: Mind this.");
  const points = part("All points");
  same("folded beside its row", all("tbody tr:first-child details:not([open]) li", points).map((line) => line.textContent), ["Mind this."]);
  const filter = points.querySelector("input");
  filter.value = "160,000";
  filter.oninput();
  same("rows that show 160,000", cellsIn(points).length - 1, 2);
  has("small values", cellsIn(points)[1].join(" "), "0.00001234");
});
