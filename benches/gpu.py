#!/usr/bin/env python3
"""Checks vbsweep on a GPU, then trains there beside its peers and prints speed and joules.

The most valuable parts come first, since those that do not fit before the deadline are skipped.
The kit's tests/gpu/run.sh unpacks the programs and starts this script.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import gpu_jobs
from gpu_jobs import Job, Jobs
from gpu_parts import Failure, Part, Schedule, run
from gpu_timing import Timing, stand_in_label, time_peer, time_vbsweep, vbsweep_rows
from running import HERE, Ratios, cpu_name

CHECKS = "parity::gpu::"


@dataclass(frozen=True)
class Peer:
    name: str
    command: Callable[[Job], list[str]]
    modules: list[str]
    # On an H100, with the start of Python. These are estimates.
    expected_s: float
    limit_s: float


HUGGING_FACE = ["transformers", "accelerate"]
EAGER = Peer("Trainer", gpu_jobs.trainer_command, HUGGING_FACE, 35, 100)
COMPILED = Peer("compiled Trainer", gpu_jobs.compiled_trainer_command, HUGGING_FACE, 70, 200)
TORCHVISION = Peer("torchvision", gpu_jobs.torchvision_command, ["torchvision"], 35, 100)


def doctor() -> None:
    findings = vbsweep_rows("doctor")
    for finding in findings:
        print(f"  {'yes' if finding['ok'] else 'no':4}{finding['check']:13}{finding['detail']}")
    if any(stand_in_label(finding["detail"]) for finding in findings):
        print("  This GPU is a stand-in. It tries the scripts, and its figures are false.")
    for finding in findings:
        if finding["check"] in ["libtorch", "cuda"] and not finding["ok"]:
            raise Failure(finding["detail"])


def list_checks(program: Path, names: list[str]) -> None:
    lines = run([program, "--ignored", "--list", CHECKS], capture=True).splitlines()
    names.extend(line.removesuffix(": test") for line in lines if line.endswith(": test"))
    if not names:
        raise Failure(f"{program} has no test under {CHECKS}")


def check_part(program: Path, name: str) -> Part:
    """Each check gets a process of its own, because a CUDA fault breaks every later call."""
    work = partial(run, [program, "--ignored", "--nocapture", "--quiet", "--exact", name])
    return Part(f"check {name.removeprefix(CHECKS)}", work, limit_s=60, is_required=True)


def energy_part(is_quick: bool) -> Part:
    sizes = ["--seconds=2", "--matrix-size=64"] if is_quick else []
    work = partial(run, [sys.executable, HERE / "gpu_energy.py", *sizes])
    name = "NVML's energy counter beside integrated power"
    return Part(name, work, limit_s=60, expected_s=25, modules=["pynvml"])


class Comparison:
    """One round of one job: vbsweep trains first, and then each peer is set beside it."""

    def __init__(self, name: str, job: Callable[[], Job], peers: list[Peer], ratios: Ratios):
        self.name, self.job, self.peers, self.ratios = name, job, peers, ratios
        self.ours: Timing | None = None

    def parts(self, round_number: int) -> Iterator[Part]:
        name = f"{self.name}, round {round_number}"
        yield Part(f"{name}: vbsweep", self.train_vbsweep, limit_s=75, expected_s=15)
        for peer in self.peers:
            work = partial(self.train_peer, peer)
            yield Part(f"{name}: {peer.name}", work, peer.limit_s, peer.expected_s, peer.modules)

    def train_vbsweep(self) -> None:
        self.ours = time_vbsweep(self.job())
        self.ours.print()

    def train_peer(self, peer: Peer) -> None:
        job = self.job()
        ours, theirs = self.ours, time_peer(job, peer.command(job))
        theirs.print()
        if ours is None:
            print("  There is no ratio, because vbsweep has no figure in this round.")
            return
        name = f"{ours.label}{self.name}, beside {peer.name}"
        self.ratios.add(f"{name}, samples/s", ours.samples_per_s, theirs.samples_per_s)
        if ours.joules_per_sample and theirs.joules_per_sample:
            joules = ours.joules_per_sample, theirs.joules_per_sample
            self.ratios.add(f"{name}, GPU J a sample", *joules, less_is_better=True)


def comparisons(jobs: Jobs, ratios: Ratios, is_quick: bool) -> list[Comparison]:
    def distilbert(precision: str, batch_size: int, *peers: Peer) -> Comparison:
        job = partial(jobs.distilbert, precision, batch_size)
        return Comparison(f"DistilBERT {precision} batch {batch_size}", job, list(peers), ratios)

    def resnet(precision: str) -> Comparison:
        job = partial(jobs.resnet, precision)
        return Comparison(f"ResNet-50 {precision}", job, [TORCHVISION], ratios)

    if is_quick:
        return [distilbert("bf16", 32, EAGER), resnet("bf16"), distilbert("fp16", 8)]
    return [
        distilbert("bf16", 32, EAGER, COMPILED),
        distilbert("bf16", 8, EAGER),
        resnet("bf16"),
        distilbert("fp16", 32, EAGER),
        # Compiling for a second batch size is slow, so this waits until the others have a figure.
        distilbert("bf16", 8, COMPILED),
        resnet("fp16"),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=Path, required=True, help="the trainer's test program")
    parser.add_argument("--seconds", type=float, default=470, help="until the deadline")
    parser.add_argument("--rounds", type=int, default=3, help="of the benchmark, at most")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="try the scripts: tiny jobs, one round, no compiling, and no part may be skipped",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="run only the parts whose names hold one of these, as in 'bf16 batch 32'",
    )
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    if options.quick:
        # The CUDA stand-in lacks cuDNN's attention, which Trainer would choose on an H100.
        os.environ["TORCH_CUDNN_SDPA_DEPRIORITIZED"] = "1"
    schedule, ratios = Schedule(options.seconds), Ratios()
    print(f"On {cpu_name()}, for at most {max(options.seconds, 0):.0f} s")
    schedule.attempt(Part("vbsweep doctor", doctor, limit_s=60, is_required=True))
    names: list[str] = []
    listing = partial(list_checks, options.checks, names)
    schedule.attempt(Part("list the checks", listing, limit_s=30, is_required=True))
    with tempfile.TemporaryDirectory() as scratch:
        jobs = Jobs(Path(scratch), gpu_jobs.QUICK if options.quick else gpu_jobs.FULL)
        parts = [*(check_part(options.checks, name) for name in names), energy_part(options.quick)]
        for round_number in range(1, 2 if options.quick else options.rounds + 1):
            for comparison in comparisons(jobs, ratios, options.quick):
                parts.extend(comparison.parts(round_number))
        chosen = [part for part in parts if any(text in part.name for text in options.only)]
        if not chosen:
            print("`--only` matches none of:", *(part.name for part in parts), sep="\n  ")
            return 2
        for part in chosen:
            quick = replace(part, expected_s=1, is_required=True)
            schedule.attempt(quick if options.quick else part)
    print("\nSummary")
    if ratios.rounds:
        print("Warm-up is left out, and a ratio over 1 is in vbsweep's favour.")
        ratios.print()
    return 0 if schedule.summarise() else 1


if __name__ == "__main__":
    sys.exit(main())
