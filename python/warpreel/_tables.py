"""Results and studies as pandas tables."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

StrPath = str | os.PathLike[str]

RESULT_SCHEMA = 1

#: The units of the columns that are no statistics. A result defines those of the others.
UNITS = {
    "cycles": "core cycles",
    "start_cycle": "core cycles",
    "time_us": "µs",
    "speedup": "times the baseline's speed",
    "warp_instructions": "warp instructions",
    "thread_instructions": "thread instructions",
    "blocks_per_sm": "blocks",
}

#: The columns of a study that hold words even where they look like numbers.
TEXT_COLUMNS = [
    *("trace", "design", "status", "warnings", "error", "result", "trace_hash", "build", "config", "set"),
    *("baseline_design", "launches", "kernels"),
]


def load(path: StrPath) -> pd.DataFrame:
    """Reads a replay's JSON, or a study's folder or its `results.csv`.

    A result has a row for each launch, and a study one for each trace and design. `attrs["units"]` and
    `attrs["definitions"]` describe the columns by name. A result's `attrs` also have its `total`, `config`,
    `options` and `warnings`. Launches may overlap, so a run's cycles are `attrs["total"]["cycles"]`.
    """
    path = Path(path)
    if path.is_dir():
        return load_study(table_in(path))
    return load_study(path) if path.suffix.lower() == ".csv" else table_of(read_result(path))


def read_result(path: Path) -> Any:
    try:
        result = json.loads(path.read_bytes())
        is_newer = result["schema"] > RESULT_SCHEMA
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is not the JSON of a replay; `warpreel replay --json` writes one"
        ) from error
    if is_newer:
        raise ValueError(f"{path} has result format {result['schema']}, which is newer; upgrade warpreel")
    return result


def table_of(result: Any) -> pd.DataFrame:
    def flat(totals: dict[str, Any]) -> dict[str, Any]:
        counts = {name: value for name, value in totals.items() if name != "statistics"}
        time = {"time_us": totals["cycles"] * 1e6 / result["config"]["clock"]["core"]}
        return counts | time | {"status": result["status"], **totals["statistics"]}

    table = pd.DataFrame([{"parent": None} | flat(launch) for launch in result["launches"]] or None)
    if len(table):
        table = table.astype({"parent": "Int64"}).rename(columns={"index": "launch"}).set_index("launch")
    for name in ["program", "status", "warnings", "config", "options", "build", "trace_hash"]:
        table.attrs[name] = result.get(name)
    table.attrs["total"] = flat(result["total"])
    return described(table, result.get("definitions", {}))


def table_in(folder: Path) -> Path:
    if (folder / "results.partial.csv").exists():
        raise ValueError(
            f"the last sweep into {folder} did not finish, so its results.csv is not of that sweep; "
            "run it again, or name results.partial.csv or results.csv"
        )
    return folder / "results.csv"


def load_study(path: Path) -> pd.DataFrame:
    text = dict.fromkeys(TEXT_COLUMNS, "string")
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    for name in ["trace", "design", "status", "cycles"]:
        if name not in table:
            raise ValueError(f"{path} has no column `{name}`; keep the header and commas that `sweep` wrote")
    # An apostrophe keeps a spreadsheet from running a cell as a formula.
    for name in text.keys() & set(table):
        table[name] = table[name].str.removeprefix("'")
    if unfinished := int(table["status"].isin(["partial", "failed", "pending"]).sum()):
        warnings.warn(
            f"{unfinished} of the {len(table)} rows of {path} did not finish; see `status`", stacklevel=3
        )
    stored = (path.parent / name for name in table["result"].dropna()) if "result" in table else ()
    first = next((file for file in stored if file.is_file()), None)
    return described(table, read_result(first).get("definitions", {}) if first else {})


def described(table: pd.DataFrame, definitions: dict[str, dict[str, str]]) -> pd.DataFrame:
    units = UNITS | {name: meaning["unit"] for name, meaning in definitions.items()}
    table.attrs["units"] = {name: unit for name, unit in units.items() if name in table}
    table.attrs["definitions"] = {name: meaning["definition"] for name, meaning in definitions.items()}
    return table
