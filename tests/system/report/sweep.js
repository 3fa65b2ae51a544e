checks(3, () => {
  const rows = cellsIn(part("All points"));
  same("names stay text", distinct(rows.slice(1).map((row) => row[0])), ["=1+1", "<b>"]);
  const failed = rows.filter((row) => row[2] === "failed");
  same("failed rows that give their reason", failed.map((row) => row[3].includes("registers")), [true, true, true, true]);
  has("baseline", all("main > .note")[0].textContent, "sm.count=15 sm.registers=32768");
  same("an issue slot's unit", unitOf("slots.issued") !== undefined, true);
});
