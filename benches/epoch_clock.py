"""Times a peer's epochs, and marks them so that vbsweep can give each its energy."""

import json
import os
import time

import torch


def report(metrics: dict[str, object]) -> None:
    """Tells vbsweep, if it started this program as the `command` of a grid."""
    if path := os.environ.get("VBSWEEP_METRICS"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(metrics) + "\n")


class EpochClock:
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.started = 0.0

    def start(self, device: torch.device) -> None:
        self.started = time_when_idle(device)
        report({"phase": "train", "epoch": len(self.seconds) + 1, "peer_device": device.type})

    def stop(self, device: torch.device) -> None:
        self.seconds.append(time_when_idle(device) - self.started)
        report({"phase": "eval", "epoch": len(self.seconds), "peer_train_s": self.seconds[-1]})


def time_when_idle(device: torch.device) -> float:
    """A GPU runs behind its host, so the work of an epoch ends only when the GPU has caught up."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
