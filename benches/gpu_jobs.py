"""The training jobs of the GPU benchmark, and the commands that give a peer the same job.

They need no network: the models have their real shapes and random weights, and the data is made
here.
"""

import csv
import json
import os
import random
import shutil
import struct
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from running import HERE

TINY = HERE.parent / "tests" / "fixtures" / "tiny" / "model"
TEXTS = HERE.parent / "configs" / "demo" / "train.csv"
LARGEST_TEXT_BATCH = 32
IMAGE_CLASSES = 10
DISTINCT_IMAGES = 500
# The parameters of a grid.
Job = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    # The first epoch is the warm-up.
    epochs: int
    text_steps_per_epoch: int
    # Where the text model differs from DistilBERT.
    text_model: dict[str, int]
    image_steps_per_epoch: int
    image_batch_size: int
    image_size: int
    image_workers: int


# On an H100, vbsweep's timed epochs should take five seconds or more in all. That is long beside
# the 100 ms by which the card's energy counter moves.
FULL = Sizes(
    epochs=4,
    text_steps_per_epoch=500,
    text_model={},
    image_steps_per_epoch=80,
    image_batch_size=128,
    image_size=224,
    image_workers=min(12, len(os.sched_getaffinity(0))),
)
QUICK = Sizes(
    epochs=2,
    text_steps_per_epoch=3,
    text_model={"dim": 64, "hidden_dim": 64, "n_heads": 1, "n_layers": 2, "vocab_size": 1024},
    image_steps_per_epoch=1,
    image_batch_size=IMAGE_CLASSES,
    image_size=32,
    image_workers=1,
)


class Jobs:
    """Writes each model and its data into a folder, when a job first needs them."""

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self.folder, self.sizes = folder, sizes

    def distilbert(self, precision: str, batch_size: int) -> Job:
        rows = self.sizes.text_steps_per_epoch * batch_size
        own = {"max_length": 128, "subset": "first", "train_limit": rows}
        return self.text_files | self.common(precision, batch_size) | own

    def resnet(self, precision: str) -> Job:
        batch_size = self.sizes.image_batch_size
        own = {
            "image_size": self.sizes.image_size,
            "workers": self.sizes.image_workers,
            "train_limit": self.sizes.image_steps_per_epoch * batch_size,
            "warmup": "0 steps",
            # At the usual rate, a model could diverge on this noise and so fail its run.
            "learning_rate": 0.001,
        }
        return self.image_files | self.common(precision, batch_size) | own

    def common(self, precision: str, batch_size: int) -> Job:
        return {
            "pretrained": False,
            "epochs": self.sizes.epochs,
            "precision": precision,
            "batch_size": batch_size,
            "eval_limit": batch_size,
        }

    def write_model(self, name: str, config: dict[str, Any]) -> Path:
        model = self.folder / name
        model.mkdir(exist_ok=True)
        (model / "config.json").write_text(json.dumps(config), encoding="utf-8")
        return model

    @cached_property
    def text_files(self) -> Job:
        model = self.write_model("distilbert", {"model_type": "distilbert"} | self.sizes.text_model)
        for name in ["tokenizer.json", "tokenizer_config.json"]:
            shutil.copyfile(TINY / name, model / name)
        train, held_out = self.folder / "train.csv", self.folder / "eval.csv"
        write_texts(train, self.sizes.text_steps_per_epoch * LARGEST_TEXT_BATCH)
        write_texts(held_out, LARGEST_TEXT_BATCH)
        return {"model": str(model), "dataset": {"train": str(train), "eval": str(held_out)}}

    @cached_property
    def image_files(self) -> Job:
        model = self.write_model("resnet-50", {"model_type": "resnet"})
        train, held_out = self.folder / "train", self.folder / "eval"
        write_images(train, self.sizes.image_steps_per_epoch * self.sizes.image_batch_size)
        write_images(held_out, self.sizes.image_batch_size)
        return {"model": str(model), "dataset": {"train": str(train), "eval": str(held_out)}}


def write_texts(path: Path, count: int) -> None:
    """They have 49 tokens on average, and the longest of 32 has about 100."""
    with TEXTS.open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    draw = random.Random(path.name)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(count):
            writer.writerow([" ".join(draw.choices(texts, k=draw.randint(1, 3))), row % 4])


def write_images(folder: Path, count: int) -> None:
    """They are noise in BMP files, which take no library to write."""
    shutil.rmtree(folder, ignore_errors=True)
    side, draw = 256, random.Random(folder.name)
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + 3 * side**2, 54, 40, side, side, 1, 24)
    paths = [folder / str(number % IMAGE_CLASSES) / f"{number}.bmp" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DISTINCT_IMAGES:
            path.write_bytes(header + draw.randbytes(3 * side**2))
        else:
            # A link costs as much to load as a copy, and saves writing gigabytes.
            path.hardlink_to(paths[number % DISTINCT_IMAGES])


def trainer_command(job: Job) -> list[str]:
    return [*peer_command("hf_trainer.py", job, "model", "max_length"), "--weights=random"]


def compiled_trainer_command(job: Job) -> list[str]:
    return [*trainer_command(job), "--compile"]


def torchvision_command(job: Job) -> list[str]:
    own = ["image_size", "workers", "learning_rate"]
    return [*peer_command("torchvision_loop.py", job, *own), "--device=cuda"]


def peer_command(script: str, job: Job, *own_parameters: str) -> list[str]:
    names = ["batch_size", "epochs", "precision", "train_limit", "eval_limit", *own_parameters]
    options = {name: job[name] for name in names} | job["dataset"]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return [sys.executable, str(HERE / script), *flags]
