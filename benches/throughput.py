#!/usr/bin/env python3
"""Trains the same job with vbsweep and with Hugging Face's Trainer, in turn, and prints the ratio.

Both get the same rows, settings and threads. Run it on a quiet machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
VBSWEEP = HERE.parent / "target" / "release" / "vbsweep"
SETTINGS = {
    "model": "distilbert/distilbert-base-uncased",
    "train_limit": 640,
    "eval_limit": 400,
    "batch_size": 32,
    "max_length": 128,
    "epochs": 1,
    "learning_rate": 5e-5,
}


def last_json_line(command: list[str], threads: int) -> dict[str, Any]:
    environment = {
        **os.environ,
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def run_vbsweep(files: dict[str, str], seed: int, threads: int) -> dict[str, Any]:
    parameters = {**SETTINGS, "dataset": files, "subset": "first", "seed": seed, "threads": threads}
    with tempfile.TemporaryDirectory() as scratch:
        grid = Path(scratch, "bench.yaml")
        grid.write_text(json.dumps({"parameters": parameters}), encoding="utf-8")
        command = [str(VBSWEEP), "run", str(grid), "--out", f"{scratch}/sweep", "--json"]
        return last_json_line(command, threads)


def run_peer(files: dict[str, str], seed: int, threads: int) -> dict[str, Any]:
    options = {**SETTINGS, **files, "seed": seed, "padding": "longest"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return last_json_line([sys.executable, str(HERE / "hf_trainer.py"), *flags], threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="AG News as text,label files")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    files = {
        "train": str(options.data.resolve() / "train_text_label.csv"),
        "eval": str(options.data.resolve() / "test_text_label.csv"),
    }

    ratios = []
    for seed in range(42, 42 + options.rounds):
        ours = run_vbsweep(files, seed, options.threads)
        peer = run_peer(files, seed, options.threads)
        ratios.append(ours["samples_per_s"] / peer["samples_per_s"])
        print(f"seed {seed}, {options.threads} threads on {ours['cpu_model']}")
        for name, result, peak in [
            ("vbsweep", ours, ours["peak_memory_mib"]),
            ("Trainer", peer, peer["peak_rss_mib"]),
        ]:
            print(
                f"  {name}: {result['samples_per_s']:.2f} samples/s, "
                f"accuracy {result['accuracy']:.4f}, start-up {result['startup_s']:.1f} s, "
                f"peak {peak:.0f} MiB",
                flush=True,
            )
    print(
        f"training throughput against Trainer padded to the longest: "
        f"{statistics.median(ratios):.2f}x (from {min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
