"""Runs one training job on the GPU, and reads its time and joules without the warm-up epoch.

A peer runs as the `command` of a grid and marks its epochs, so the same sampler reads the same
sensor for both sides.
"""

import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_jobs import Job
from gpu_parts import Failure, run
from running import VBSWEEP

STEP_PARTS = ["source_to_host", "host_to_device", "forward", "backward", "optimizer"]
RANK_VARIABLES = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"]
# Timed epochs that differ by more than this factor get a warning.
UNEVEN = 1.25
Row = dict[str, Any]


def stand_in_label(gpu_model: str | None) -> str:
    """What goes before any figure from a card that does not exist."""
    return "[stand-in, false figures] " if "Stand-in" in (gpu_model or "") else ""


@dataclass(frozen=True)
class Timing:
    job: Job
    # The run's row of the results table.
    row: Row
    warm_up_s: float
    timed_epochs_s: list[float]
    # Of the GPU in the timed epochs, or `None` if that is unknown.
    joules: float | None
    # Where the joules come from, or why they are unknown.
    basis: str

    @property
    def samples_per_s(self) -> float:
        """In the median epoch, so that a peer that compiles once more is not marked down."""
        return self.job["train_limit"] / statistics.median(self.timed_epochs_s)

    @property
    def joules_per_sample(self) -> float | None:
        samples = self.job["train_limit"] * len(self.timed_epochs_s)
        return None if self.joules is None else self.joules / samples

    @property
    def label(self) -> str:
        return stand_in_label(self.row.get("gpu_model"))

    def print(self) -> None:
        step_ms = 1000 * self.job["batch_size"] / self.samples_per_s
        epochs = ", ".join(f"{seconds:.2f}" for seconds in self.timed_epochs_s)
        lines = [
            f"{self.samples_per_s:.0f} samples/s, {step_ms:.2f} ms a step; "
            f"timed epochs of {epochs} s, after a warm-up of {self.warm_up_s:.2f} s"
        ]
        if self.joules is None:
            lines.append(f"GPU energy: unknown ({self.basis})")
        else:
            each = f"{self.joules_per_sample:.4g} J a sample"
            lines.append(f"GPU energy: {self.joules:.0f} J, {each} ({self.basis})")
        if max(self.timed_epochs_s) > UNEVEN * min(self.timed_epochs_s):
            lines.append("warning: the timed epochs are uneven, and the joules include them all")
        if self.row.get("forward_s") is not None:
            parts = ", ".join(f"{name} {self.row[name + '_s']:.2f}" for name in STEP_PARTS)
            lines.append(f"seconds by phase, warm-up included: {parts}")
        for column in ["attention_kernel", "skipped_steps", "gpu_throttle_reasons", "notes"]:
            if self.row.get(column):
                lines.append(f"{column}: {self.row[column]}")
        for line in lines:
            print(f"  {self.label}{line}")


def time_vbsweep(job: Job) -> Timing:
    row, history, breakdown = run_grid({"parameters": job | {"gpus": 1}})
    return without_warm_up(job, row, [epoch["train_s"] for epoch in history], breakdown)


def time_peer(job: Job, command: list[str]) -> Timing:
    # Trainer takes these variables to mean several processes, and would pay for wrapping its
    # model in DistributedDataParallel.
    alone = ["env", *(f"--unset={name}" for name in RANK_VARIABLES), *command]
    row, history, breakdown = run_grid({"command": alone, "parameters": {"gpus": 1}})
    if row["peer_device"] != "cuda":
        raise Failure(f"the peer trained on the {row['peer_device']}, and not on the GPU")
    # vbsweep sees a command's marks up to 50 ms late, so the time is from the peer's own clock.
    seconds = [epoch["peer_train_s"] for epoch in history if epoch.get("peer_train_s")]
    return without_warm_up(job, row, seconds, breakdown)


def run_grid(grid: dict[str, Any]) -> tuple[Row, list[Row], list[Row]]:
    """Returns the row of the grid's one run, its rows by epoch, and those by phase and device."""
    with tempfile.TemporaryDirectory() as scratch:
        path, sweep = Path(scratch, "bench.yaml"), Path(scratch, "sweep")
        path.write_text(json.dumps(grid), encoding="utf-8")
        try:
            [row] = vbsweep_rows("run", path, "--out", sweep)
        except BaseException:
            # The folder is about to go, and its log is all that says where a run failed or hung.
            for log in sweep.glob("runs/*/attempt-*/log.txt"):
                lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
                print("  The run's log ends with:", *lines[-20:] or ["(nothing)"], sep="\n    ")
            raise
        history = vbsweep_rows("collect", sweep, "--history")
        return row, history, vbsweep_rows("collect", sweep, "--breakdown")


def vbsweep_rows(*arguments: object) -> list[Row]:
    printed = run([VBSWEEP, *arguments, "--json"], capture=True)
    return [json.loads(line) for line in printed.splitlines()]


def without_warm_up(job: Job, row: Row, epochs_s: list[float], breakdown: list[Row]) -> Timing:
    if len(epochs_s) != job["epochs"]:
        raise Failure(f"the run reported {len(epochs_s)} epochs of {job['epochs']}")
    timed = [
        part
        for part in breakdown
        if part["component"] == "gpu" and part["phase"] == "train" and part["epoch"] > 1
    ]
    is_whole = {part["epoch"] for part in timed} == set(range(2, job["epochs"] + 1))
    if is_whole and all(part["energy_basis"] == "measured" for part in timed):
        joules, basis = 3600 * sum(part["energy_wh"] for part in timed), "measured"
    elif row["gpu_energy_basis"] == "measured":
        joules, basis = None, "an epoch was too short for the card's counter"
    else:
        joules, basis = None, f"the run's GPU energy is {row['gpu_energy_basis']}"
    return Timing(job, row, epochs_s[0], epochs_s[1:], joules, basis)
