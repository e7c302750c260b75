#!/usr/bin/env python3
"""The peer for images: a plain torchvision loop over ResNet-50, with channels-last and workers.

It follows the recipe of vbsweep's trainer, and prints one JSON line.
"""

import argparse
import json
import resource

import torch
from epoch_clock import EpochClock
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, models
from torchvision.transforms import v2

HALF = {"fp32": None, "fp16": torch.float16, "bf16": torch.bfloat16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--eval", required=True)
    parser.add_argument("--train-limit", type=int)
    parser.add_argument("--eval-limit", type=int)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--learning-rate", type=float, default=0.1, help="at a batch of 256")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--precision", choices=HALF, default="fp32")
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()


def loader(folder: str, limit: int | None, crop: list, options: argparse.Namespace) -> DataLoader:
    standardise = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    steps = [*crop, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), standardise]
    images = datasets.ImageFolder(folder, v2.Compose(steps))
    return DataLoader(
        Subset(images, torch.randperm(len(images))[:limit].tolist()),
        options.batch_size,
        shuffle=True,
        num_workers=options.workers,
        persistent_workers=options.workers > 0,
        pin_memory=options.device == "cuda",
    )


def main() -> None:
    options = parse_arguments()
    device, half = options.device, HALF[options.precision]
    torch.backends.cudnn.benchmark = True
    side = options.image_size
    augment = [v2.RandomResizedCrop(side, scale=(0.5, 1.0)), v2.RandomHorizontalFlip()]
    train = loader(options.train, options.train_limit, augment, options)
    centre = [v2.Resize(round(side / 0.875)), v2.CenterCrop(side)]
    held_out = loader(options.eval, options.eval_limit, centre, options)
    classes = len(datasets.folder.find_classes(options.train)[0])
    model = models.resnet50(num_classes=classes).to(device, memory_format=torch.channels_last)
    rate = options.learning_rate * options.batch_size / 256
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=1e-4)
    scaler = torch.amp.GradScaler(device, enabled=half == torch.float16)

    def loss_of(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        images = images.to(device, memory_format=torch.channels_last, non_blocking=True)
        with torch.autocast(device, half, enabled=half is not None):
            logits = model(images)
        return torch.nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True))

    clock, samples = EpochClock(), 0
    for _ in range(options.epochs):
        clock.start(torch.device(device))
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            scaler.scale(loss_of(images, labels)).backward()
            scaler.step(optimizer)
            scaler.update()
            samples += len(labels)
        clock.stop(torch.device(device))
        model.eval()
        with torch.no_grad():
            losses = [loss_of(images, labels).item() for images, labels in held_out]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    result = {"samples_per_s": samples / sum(clock.seconds), "eval_loss": sum(losses) / len(losses)}
    print(json.dumps({**result, "peak_rss_mib": peak}))


if __name__ == "__main__":
    main()
