"""The `warpreel` command as functions.

Each keyword is the option of that name: `max_instructions=1000` is `--max-instructions 1000`. `True` gives
a flag, a list repeats the option, and a dictionary gives `KEY=VALUE` for each entry.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path

import pandas as pd

from ._tables import StrPath, load, table_of

#: The exit status of a replay whose result is partial, as the table's `status` then says.
PARTIAL = 3


class Error(RuntimeError):
    """A command failed. The message is the end of what it wrote to standard error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def record(program: StrPath, *arguments: object, output: StrPath | None = None, **options: object) -> Path:
    """Runs a program or a `.cu` file, and returns the path of its trace."""
    trace = Path(output if output is not None else f"{Path(program).stem}.reel")
    run(["record", *flags({"output": trace, **options}), "--", *map(typed, [program, *arguments])])
    return trace


def replay(trace: StrPath, **options: object) -> pd.DataFrame:
    """Replays a trace, and returns a row for each launch as `load` does. `json=FILE` also keeps the result."""
    kept = options.pop("json", None)
    command = ["replay", *flags({"json": kept or "-", **options}), "--", typed(trace)]
    printed = run(command, capture=True, allowed=(0, PARTIAL))
    return load(typed(kept)) if kept else table_of(json.loads(printed))


def sweep(*inputs: StrPath, output: StrPath, **options: object) -> pd.DataFrame:
    """Sweeps traces or a study file into a folder, as in `vary={"sm.count": [15, 30]}`, and returns its table."""
    run(["sweep", *flags({"output": output, **options}), "--", *map(typed, inputs)], capture=True)
    return load(output)


def typed(value: object) -> str:
    """A value as it would be typed."""
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def items(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            # In `set`, a list is one value, as of `mechanisms`. In `vary`, it is the values of an axis.
            between = "+" if name == "set" else ","
            yield from (f"{flag}={key}={between.join(map(typed, items(own)))}" for key, own in value.items())
        elif value is True:
            yield flag
        elif name == "launches" and value is not None:
            yield f"{flag}={','.join(map(typed, items(value)))}"
        elif value is not None and value is not False:
            yield from (f"{flag}={typed(one)}" for one in items(value))


def executable() -> str:
    """The command that was installed with this module, whatever the `PATH` holds."""
    files = metadata.files("warpreel") or []
    return next(str(file.locate()) for file in files if file.parts[-2:] == ("bin", "warpreel"))


def run(arguments: list[str], *, capture: bool = False, allowed: tuple[int, ...] = (0,)) -> str:
    stdout = subprocess.PIPE if capture else None
    command = [executable(), *arguments]
    ran = subprocess.run(command, check=False, stdout=stdout, stderr=subprocess.PIPE, errors="replace")
    if ran.returncode not in allowed:
        raise Error(
            "\n".join(ran.stderr.splitlines()[-30:]) or f"exit status {ran.returncode}", ran.returncode
        )
    # Through Python's own stream, so that a notebook shows the warnings.
    sys.stderr.write(ran.stderr)
    return ran.stdout or ""
