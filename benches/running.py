"""How the benchmarks start vbsweep and its peers."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
VBSWEEP = Path(os.environ.get("VBSWEEP", HERE.parent / "target" / "release" / "vbsweep"))


def last_json_line(command: list[str]) -> dict[str, Any]:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


@contextmanager
def vbsweep_command(parameters: dict[str, Any]) -> Iterator[list[str]]:
    """It does one run, and prints its row."""
    with tempfile.TemporaryDirectory() as scratch:
        grid = Path(scratch, "bench.yaml")
        grid.write_text(json.dumps({"parameters": parameters}, default=str), encoding="utf-8")
        yield [str(VBSWEEP), "run", str(grid), "--out", f"{scratch}/sweep", "--json"]


def run_vbsweep(parameters: dict[str, Any]) -> dict[str, Any]:
    with vbsweep_command(parameters) as command:
        return last_json_line(command)


def has_cpu_flag(*flags: str) -> bool:
    """Whether the processor has any of them."""
    return not set(flags).isdisjoint(Path("/proc/cpuinfo").read_text(encoding="utf-8").split())


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    widest = "AVX-512" if has_cpu_flag("avx512f") else "no AVX-512"
    return f"{names[0] if names else 'an unknown processor'} ({widest})"


class Ratios:
    """Pairs of figures, vbsweep's and its peer's, by what they measure."""

    def __init__(self) -> None:
        self.rounds: dict[str, list[tuple[float, float, float]]] = {}

    def add(self, name: str, ours: float, theirs: float, less_is_better: bool = False) -> None:
        ratio = theirs / ours if less_is_better else ours / theirs
        self.rounds.setdefault(name, []).append((ours, theirs, ratio))
        print(f"  {name}: {ours:.4g} against {theirs:.4g}, {ratio:.2f}x", flush=True)

    def print(self) -> None:
        print("| Median | vbsweep | Peer | Ratio (range) |\n|---|---|---|---|")
        for name, rounds in self.rounds.items():
            ours, theirs, ratio = (statistics.median(part) for part in zip(*rounds, strict=True))
            ratios = [ratio for _, _, ratio in rounds]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"| {name} | {ours:.4g} | {theirs:.4g} | {ratio:.2f} ({spread}) |")
