#!/usr/bin/env python3
"""Compares NVML's energy counter with its integrated power, and with what vbsweep reports.

It only reads: no limit, clock or mode of the card is set. The load is matrix products, first
steady and then in bursts, since only a changing power can show what a slow sampler misses.
It fails if vbsweep's mean power is more than 5% from the counter's.
"""

import argparse
import csv
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pynvml  # type: ignore[import-untyped]
import torch
from gpu_timing import stand_in_label
from running import VBSWEEP

READINGS_PER_SECOND = 10
# For each interval, every how many readings a sampler at that interval would have taken.
INTERVALS = {"100ms": 1, "1s": READINGS_PER_SECOND}
# Seconds of work and of rest. Their sum is out of step with both intervals.
LOADS = {"steady": (1.0, 0.0), "bursts": (0.33, 0.41)}
TOLERANCE = 0.05


@dataclass(frozen=True)
class Reading:
    """A figure is `None` if the card did not give it."""

    time_s: float
    counter_j: float | None
    instant_power_w: float | None
    # Recent cards average this one over a second.
    averaged_power_w: float | None
    # How long the driver took to give the counter.
    counter_call_s: float


@dataclass(frozen=True)
class Energy:
    joules: float
    seconds: float

    @property
    def watts(self) -> float:
        return self.joules / self.seconds


class Card:
    def __init__(self, uuid: str) -> None:
        pynvml.nvmlInit()
        self.handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        self.name = pynvml.nvmlDeviceGetName(self.handle)

    def read(self) -> Reading:
        now = time.monotonic()
        counter_j = self.ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        counter_call_s = time.monotonic() - now
        instant_w = self.ask(instant_milliwatts)
        averaged_w = self.ask(pynvml.nvmlDeviceGetPowerUsage)
        return Reading(now, counter_j, instant_w, averaged_w, counter_call_s)

    def ask(self, query: Callable[[object], int]) -> float | None:
        """NVML answers in millijoules and milliwatts."""
        try:
            return query(self.handle) / 1000
        except pynvml.NVMLError:
            return None

    def read_for(self, seconds: int) -> list[Reading]:
        started, readings = time.monotonic(), []
        for number in range(seconds * READINGS_PER_SECOND + 1):
            time.sleep(max(0, started + number / READINGS_PER_SECOND - time.monotonic()))
            readings.append(self.read())
        return readings


def instant_milliwatts(handle: object) -> int:
    [field] = pynvml.nvmlDeviceGetFieldValues(handle, [pynvml.NVML_FI_DEV_POWER_INSTANT])
    if field.nvmlReturn != pynvml.NVML_SUCCESS:
        raise pynvml.NVMLError(field.nvmlReturn)
    return field.value.uiVal


class Meter:
    """`vbsweep measure` around a program that only waits, so that two can watch the same load."""

    def __init__(self, interval: str, folder: Path) -> None:
        self.trace = folder / f"{interval}.csv"
        wait = 'echo "$VBSWEEP_METRICS"; echo "$CUDA_VISIBLE_DEVICES"; cat'
        options = ["--gpus=1", f"--interval={interval}", f"--trace={self.trace}"]
        self.process = subprocess.Popen(
            [VBSWEEP, "measure", *options, "--", "sh", "-c", wait],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        self.metrics, self.uuid = (self.process.stdout.readline().strip() for _ in range(2))
        if not self.metrics:
            sys.exit(f"vbsweep measure did not start:\n{self.process.communicate()[1]}")

    def enter(self, phase: str) -> None:
        with open(self.metrics, "a", encoding="utf-8") as file:
            file.write(json.dumps({"phase": phase}) + "\n")

    def stop(self) -> None:
        _, errors = self.process.communicate()
        if self.process.returncode != 0:
            sys.exit(f"vbsweep measure failed:\n{errors}")

    def energy(self, phase: str) -> Energy | None:
        with self.trace.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        rows = [row for row in rows if row["phase"] == phase and row["device"] == self.uuid]
        if not rows or not all(row["energy_j"] for row in rows):
            return None
        joules = sum(float(row["energy_j"]) for row in rows)
        return Energy(joules, sum(float(row["seconds"]) for row in rows))


def multiply(matrix: torch.Tensor, work_s: float, rest_s: float, stop: threading.Event) -> None:
    while not stop.is_set():
        until = time.monotonic() + work_s
        while time.monotonic() < until and not stop.is_set():
            torch.mm(matrix, matrix)
            torch.cuda.synchronize()
        stop.wait(rest_s)


def counted(readings: list[Reading]) -> Energy | None:
    first, last = readings[0], readings[-1]
    # A counter that does not move under load is no sensor.
    if first.counter_j is None or last.counter_j is None or last.counter_j <= first.counter_j:
        return None
    return Energy(last.counter_j - first.counter_j, last.time_s - first.time_s)


def integrated(readings: list[Reading], power: str) -> Energy | None:
    """By the trapezoid rule, as vbsweep does for a card without a counter."""
    points = [(reading.time_s, getattr(reading, power)) for reading in readings]
    if not all(watts for _, watts in points):
        return None
    joules = sum(
        (end - start) * (start_w + end_w) / 2
        for (start, start_w), (end, end_w) in itertools.pairwise(points)
    )
    return Energy(joules, points[-1][0] - points[0][0])


def describe(energy: Energy | None, counter: Energy | None) -> str:
    """Mean powers are compared, since vbsweep's stretch starts and ends up to 50 ms later."""
    if energy is None:
        return "unknown"
    figures = f"{energy.joules:7.1f} J in {energy.seconds:5.2f} s, {energy.watts:5.1f} W"
    if counter is None or counter is energy:
        return figures
    return f"{figures}, {energy.watts / counter.watts - 1:+.1%}"


def compare(load: str, readings: list[Reading], meters: dict[str, Meter], label: str) -> bool:
    """Prints a line for each way to measure. Returns whether vbsweep agrees with the counter."""
    counter = counted(readings)
    energies = {"NVML's counter": counter}
    for power in ["instant", "averaged"]:
        for interval, every in INTERVALS.items():
            energy = integrated(readings[::every], f"{power}_power_w")
            energies[f"{power} power at {interval}"] = energy
    reported = {f"vbsweep at {interval}": meter.energy(load) for interval, meter in meters.items()}
    for method, energy in (energies | reported).items():
        print(f"  {label}{load}, {method:24}{describe(energy, counter)}")
    return counter is None or all(
        energy is not None and abs(energy.watts / counter.watts - 1) <= TOLERANCE
        for energy in reported.values()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.add_argument("--matrix-size", type=int, default=8192)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as background:
        meters = {interval: Meter(interval, Path(scratch)) for interval in INTERVALS}
        # The load must go to the card that vbsweep has chosen to measure.
        uuid = os.environ["CUDA_VISIBLE_DEVICES"] = meters["1s"].uuid
        card = Card(uuid)
        size = options.matrix_size
        matrix = torch.randn(size, size, dtype=torch.float16, device="cuda")
        # The first product loads cuBLAS, which would leave the card idle in the steady load.
        background.submit(torch.mm, matrix, matrix).result()
        readings = {}
        for load, (work_s, rest_s) in LOADS.items():
            stop = threading.Event()
            working = background.submit(multiply, matrix, work_s, rest_s, stop)
            try:
                for meter in meters.values():
                    meter.enter(load)
                readings[load] = card.read_for(options.seconds)
                for meter in meters.values():
                    meter.enter("pause")
            finally:
                stop.set()
            working.result()
        for meter in meters.values():
            meter.stop()
        label = stand_in_label(card.name)
        agreements = [compare(load, readings[load], meters, label) for load in LOADS]
    call_ms = 1000 * statistics.median(reading.counter_call_s for reading in readings["steady"])
    print(f"  {label}Reading the counter takes {call_ms:.2f} ms on {card.name}.")
    if not all(agreements):
        sys.exit(f"  vbsweep has no figure, or one over {TOLERANCE:.0%} from the counter's.")


if __name__ == "__main__":
    main()
