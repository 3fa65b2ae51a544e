#!/usr/bin/env python3
"""Times our GEMM kernels against cuBLAS's on a real GPU, and prints the table of docs/machine-learning.md.

It needs an NVIDIA GPU, and nvcc with cuBLAS.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).resolve().parent.parent

# Microseconds by type, and then by the case's name and shape.
Times = dict[str, dict[tuple[str, str], float]]


def build_library() -> Path:
    """Our libraries alone, over whichever driver the machine has."""
    target = ROOT / "target"
    command = [
        "cargo",
        "rustc",
        "-p",
        "warpreel-libraries",
        "--crate-type",
        "cdylib",
        "--target-dir",
        str(target),
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    return target / "debug/libwarpreel_libraries.so"


def measure(program: Path, preload: Path | None) -> Times:
    environment = os.environ | ({"LD_PRELOAD": str(preload.resolve(strict=True))} if preload else {})
    times: Times = {}
    for line in subprocess.check_output([program], env=environment, text=True).splitlines():
        kind, name, m, n, k, microseconds = line.split()
        times.setdefault(kind, {})[name, f"{m} × {n} × {k}"] = float(microseconds)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="a ready build of tracer/libraries, in place of Cargo's")
    library = parser.parse_args().library or build_library()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "gemm"
        nvcc = os.environ.get("WARPREEL_NVCC", "nvcc")
        source = str(ROOT / "benches/gemm.cu")
        subprocess.run(
            [nvcc, "-O2", "-std=c++17", source, "-lcublas", "-lcublasLt", "-o", str(program)], check=True
        )
        theirs, ours = measure(program, None), measure(program, library)

    ratios = {kind: {case: time / theirs[kind][case] for case, time in ours[kind].items()} for kind in ours}
    print("| Product | m × n × k |", " | ".join(f"{kind} ours | cuBLAS | ratio" for kind in ours), "|")
    print("| --- | --- |" + " --: |" * 3 * len(ours))
    for case in ours["fp16"]:
        cells = [f"{ours[it][case]:.1f} | {theirs[it][case]:.1f} | {ratios[it][case]:.2f}" for it in ours]
        print("|", " | ".join([*case, *cells]), "|")
    means = [f"| | **{geometric_mean(ratios[kind].values()):.2f}**" for kind in ours]
    print("| Geometric mean | |", " | ".join(means), "|")


if __name__ == "__main__":
    main()
