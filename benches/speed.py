#!/usr/bin/env python3
"""Measures warpreel's speed, trace size and memory, and prints them as Markdown tables.

parts:
  rates     warp instructions per second of record and replay; with --peer, ratios to GPGPU-Sim
  size      bytes per warp instruction, and the ratio to Accel-Sim text under xz -6
  memory    peak memory of both phases at the large scale
  threads   gain of two threads at the large scale, beside two processes' gain and eight threads' cost
  scaling   growth of the time per warp instruction with the scale, and from 15 to 120 SMs
  loop      memory for one block that loops for 10^9 warp instructions, and for 10^5 launches

Times are of whole processes, and the median of --repeat runs. The peer runs once: its runs are long,
so the least of our short ones would flatter us.
"""

import argparse
import lzma
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import figures
import harness
from figures import Row
from harness import Command, Peer, Run, Toolkit, run, run_json, say

#: Their addresses are affine, so they are judged by bytes per instruction and not against xz.
REGULAR = {"convolve", "nbody", "saxpy", "sgemm", "stencil3d", "transpose"}
MILLION = 1e6


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        #: Parts share the runs that they have in common.
        self.runs: dict[tuple[str | Path | int, ...], list[Run]] = {}
        self.warpreel: Path = options.warpreel or harness.build_warpreel()
        self.toolkit = Toolkit(options.nvcc)
        self.peer = options.peer and Peer(find_library(options.peer), options.peer_config, self.toolkit)

    def workload(self, program: str, scale: int) -> "Workload":
        return Workload(self, self.toolkit.build(harness.SOURCES / f"{program}.cu"), scale)

    def seconds(self, ran: Run) -> float:
        return ran.cpu_seconds if self.options.cpu_time else ran.wall_seconds

    def time(self, command: Command, clock: Callable[[Run], float] | None = None) -> float:
        key = tuple(command)
        if key not in self.runs:
            self.runs[key] = [run(command) for _ in range(self.options.repeat)]
        return statistics.median(map(clock or self.seconds, self.runs[key]))

    def time_pair(self, command: Command, clock: Callable[[Run], float]) -> float:
        """The time of two copies that run at once."""
        with ThreadPoolExecutor(2) as pool:
            pairs = [list(pool.map(run, [command] * 2)) for _ in range(self.options.repeat)]
        return statistics.median(max(map(clock, pair)) for pair in pairs)


class Workload:
    """A program with its argument."""

    def __init__(self, bench: Bench, program: Path, argument: int) -> None:
        self.bench = bench
        self.program = program
        self.argument = argument
        self.path = bench.folder / f"{program.name}.{argument}.reel"

    def record(self, threads: int, *, traced: bool = True) -> Command:
        output: Command = ["-o", self.path] if traced else ["--no-trace"]
        return [
            self.bench.warpreel,
            "record",
            *output,
            "--threads",
            threads,
            "--",
            self.program,
            self.argument,
        ]

    def replay(self, threads: int, *options: str) -> Command:
        design = ["--config", "gtx480-gpgpusim"]
        return [self.bench.warpreel, "replay", self.trace, *design, "--threads", threads, *options]

    @property
    def trace(self) -> Path:
        if not self.path.exists():
            run(self.record(os.cpu_count() or 1))
        return self.path

    @cached_property
    def instructions(self) -> int:
        inspected = run_json([self.bench.warpreel, "inspect", self.trace, "--json", "-"])
        return int(inspected["total"]["warp_instructions"])

    def rate(self, command: Command) -> float:
        """Millions of warp instructions per second."""
        return self.instructions / self.bench.time(command) / MILLION

    def memory(self) -> Row:
        def peak(command: Command) -> float:
            return run(command, watch_memory=True).peak_bytes / MILLION

        return {
            "Record, MB": peak(self.record(2)),
            "Record with no trace, MB": peak(self.record(2, traced=False)),
            "Replay, MB": peak(self.replay(2)),
        }


def find_library(build: Path) -> Path:
    found = [build] if build.is_file() else sorted(build.rglob("libcudart.so"))
    return found[0].resolve() if found else sys.exit(f"{build} holds no libcudart.so; build GPGPU-Sim first")


def seconds_in_launches(ran: Run) -> float:
    return float(re.findall(r"([\d.]+) s in launches", ran.stderr)[-1])


def wall_seconds(ran: Run) -> float:
    return ran.wall_seconds


def rates(bench: Bench, program: str) -> Row:
    work = bench.workload(program, bench.options.scale)
    row = {"Warp instructions, M": work.instructions / MILLION}
    phases: dict[str, Callable[[int], Command]] = {"Record": work.record, "Replay": work.replay}
    for phase, command in phases.items():
        row[f"{phase}, M/s"] = work.rate(command(1))
        row[f"{phase} on 2 threads, M/s"] = work.rate(command(2))
    if bench.peer:
        small = bench.workload(program, bench.options.peer_scale)
        for phase, mode in [("Record", "functional"), ("Replay", "timing")]:
            ran = bench.peer.run(small.program, small.argument, functional=mode == "functional")
            peer_rate = small.instructions / bench.seconds(ran)
            row[f"Peer {mode}, k/s"] = peer_rate / 1000
            row[f"{phase} / peer"] = row[f"{phase}, M/s"] * MILLION / peer_rate
    return row


def xz_bytes(path: Path) -> int:
    compressor = lzma.LZMACompressor(preset=6)
    with path.open("rb") as text:
        pieces = iter(lambda: text.read(1 << 20), b"")
        return sum(len(compressor.compress(piece)) for piece in pieces) + len(compressor.flush())


def size(bench: Bench, program: str) -> Row:
    work = bench.workload(program, bench.options.scale)
    stored = work.trace.stat().st_size
    row = {"Trace, kB": stored / 1000, "Bytes per warp instruction": stored / work.instructions}
    if program not in REGULAR:
        with (
            tempfile.TemporaryDirectory(dir=bench.folder) as text,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            run([bench.warpreel, "export", work.trace, "-o", text])
            compressed = sum(pool.map(xz_bytes, Path(text).glob("*.traceg")))
        row |= {"Text under xz -6, kB": compressed / 1000, "Trace / xz": stored / compressed}
    return row


def memory(bench: Bench, program: str) -> Row:
    return bench.workload(program, bench.options.large_scale).memory()


def threads(bench: Bench, program: str) -> Row:
    work = bench.workload(program, bench.options.large_scale)
    row = {}
    phases: dict[str, Callable[[int], Command]] = {"Launches": work.record, "Replay": work.replay}
    for phase, command in phases.items():
        clock = seconds_in_launches if phase == "Launches" else wall_seconds
        one, two, eight = (bench.time(command(count), clock) for count in (1, 2, 8))
        row[f"{phase}: gain of 2 threads"] = one / two
        row[f"{phase}: gain of 2 processes"] = 2 * one / bench.time_pair(command(1), clock)
        row[f"{phase}: time on 8 threads / on 2"] = eight / two
    return row


def scaling(bench: Bench, program: str) -> Row:
    small = bench.workload(program, bench.options.scale)
    large = bench.workload(program, bench.options.large_scale)
    on_15_sms = large.rate(large.replay(1))
    return {
        "Record: large / small": small.rate(small.record(1)) / large.rate(large.record(1)),
        "Replay: large / small": small.rate(small.replay(1)) / on_15_sms,
        "Replay: 120 / 15 SMs": on_15_sms / large.rate(large.replay(1, "--set", "sm.count=120")),
    }


def loop(bench: Bench, program: str) -> Row:
    source = Path(__file__).with_name(f"{program}.cu")
    length = bench.options.loop_instructions if program == "long_loop" else bench.options.launches
    work = Workload(bench, bench.toolkit.build(source), length)
    row = work.memory()
    return {
        "Warp instructions, M": work.instructions / MILLION,
        "Trace, MB": work.trace.stat().st_size / MILLION,
    } | row


PARTS = {part.__name__: part for part in (rates, size, memory, threads, scaling, loop)}


def publish(bench: Bench, part: str, rows: dict[str, Row]) -> None:
    options = bench.options
    small, large = f"SCALE {options.scale}", f"SCALE {options.large_scale}"
    peer = f", the peer at SCALE {options.peer_scale}" if bench.peer else ""
    long = f"One block, and {options.launches:,} launches"
    inputs = {"rates": small + peer, "size": small, "scaling": f"{small} and {large}", "loop": long}
    method = f"{inputs.get(part, large)}, built by CUDA {bench.toolkit.release}"
    if part in ("rates", "threads", "scaling"):
        clock = "CPU" if options.cpu_time and part != "threads" else "wall"
        runs = "one run" if options.repeat == 1 else f"median of {options.repeat}"
        method += f"; {clock} time, {runs}, on {figures.machine()}"
    text = f"{method}.\n\n{figures.table(rows)}"
    print(f"\n## {part}\n\n{text}", flush=True)
    if options.update:
        if part == "rates" and bench.peer:
            colours = {"Record / peer": "#e69f00", "Replay / peer": "#0072b2"}
            picture = options.update.with_suffix(".svg")
            picture.write_text(figures.chart(rows, colours, "Times GPGPU-Sim's rate, on one thread"))
            text += f"\n\n![Each program's rates over GPGPU-Sim's]({picture.name})"
        figures.update(options.update, part, text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=["rates", "size", "memory"],
        help="default: the first three",
    )
    add("--programs", nargs="+", choices=harness.PROGRAMS, default=harness.PROGRAMS, metavar="NAME")
    add("--scale", type=int, default=10, help="default: 10")
    add("--large-scale", type=int, default=100, help="default: 100")
    add("--loop-instructions", type=int, default=10**9, metavar="N")
    add("--launches", type=int, default=10**5, metavar="N", help="of the loop part")
    add("--repeat", type=int, default=3, help="default: 3")
    add("--cpu-time", action="store_true", help="take rates from CPU time, as a busy machine needs")
    add(
        "--nvcc",
        default=os.environ.get("WARPREEL_NVCC", "nvcc"),
        help="the peer needs that of CUDA 12 or older",
    )
    add("--warpreel", type=Path, help="measure this executable instead of building one")
    add(
        "--peer",
        type=Path,
        metavar="DIR",
        help="a built GPGPU-Sim: a folder with its libcudart.so somewhere in it",
    )
    add("--peer-config", type=Path, metavar="DIR", help="the folder of its gpgpusim.config and network file")
    add("--peer-scale", type=int, default=1, help="default: 1")
    add("--update", type=Path, metavar="docs/speed.md", help="also put the tables and the chart in this page")
    options = parser.parse_args()
    if options.peer and not (options.peer_config and (options.peer_config / "gpgpusim.config").is_file()):
        parser.error("--peer needs --peer-config, a folder with a gpgpusim.config")
    return options


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for part in options.parts:
            rows = {}
            for program in ["long_loop", "many_launches"] if part == "loop" else options.programs:
                rows[program] = PARTS[part](bench, program)
                shown = (f"{column} {figures.number(value)}" for column, value in rows[program].items())
                say(f"{part} {program}: {'; '.join(shown)}")
            publish(bench, part, rows)


if __name__ == "__main__":
    main()
