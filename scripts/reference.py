#!/usr/bin/env python3
"""Runs Hugging Face's Trainer for five steps, and stores what the parity tests compare with.

The output folder gets `model/` (the weights before training, head included), `train.csv`,
`case.json` (the settings as a grid writes them, with each step's loss and gradient norm) and
`reference.safetensors` (the first batch's logits and gradients).

    scripts/reference.py tiny tests/fixtures/tiny    # renews the committed fixture
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    DistilBertConfig,
    DistilBertTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

TEXTS = Path(__file__).resolve().parent.parent / "configs" / "demo" / "train.csv"
BATCH_SIZE = 8
CASES: dict[str, dict[str, Any]] = {
    # Trainer's defaults, on five whole batches.
    "distilbert": {"rows": 40, "max_length": 128, "rate": 5e-5, "decay": 0.0, "clip": 1.0},
    # Hard settings, with some texts cut short and a last batch of three.
    "tiny": {"rows": 35, "max_length": 24, "rate": 1e-2, "decay": 0.5, "clip": 0.1},
}


def tiny_model(texts: list[str], classes: int) -> tuple[Any, Any]:
    words = Counter(word for text in texts for word in text.lower().split() if word.isalpha())
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", *letters]
    pieces += [f"##{letter}" for letter in letters]
    pieces += [word for word, _ in words.most_common(500) if len(word) > 1]
    tokenizer = DistilBertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})
    config = DistilBertConfig(
        vocab_size=len(pieces),
        max_position_embeddings=64,
        dim=16,
        hidden_dim=32,
        n_layers=2,
        n_heads=2,
        initializer_range=0.3,
        num_labels=classes,
    )
    model = AutoModelForSequenceClassification.from_config(config)
    # Biases of zero and norms of one would hide a mix-up among them, and their weight decay.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return model, tokenizer


def real_model(classes: int) -> tuple[Any, Any]:
    name = "distilbert/distilbert-base-uncased"
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=classes)
    return model, AutoTokenizer.from_pretrained(name)


class RecordingTrainer(Trainer):
    """Keeps each loss in full; Trainer's own log rounds them."""

    losses: list[float]

    def compute_loss(self, *arguments: Any, **options: Any) -> Any:
        loss = super().compute_loss(*arguments, **options)
        self.losses.append(loss.item())
        return loss


def train(model: Any, samples: list[dict], collator: Any, case: dict[str, Any]) -> dict[str, list]:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            per_device_train_batch_size=BATCH_SIZE,
            num_train_epochs=1,
            learning_rate=case["rate"],
            weight_decay=case["decay"],
            max_grad_norm=case["clip"],
            optim="adamw_torch",
            train_sampling_strategy="sequential",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = RecordingTrainer(model, arguments, collator, samples)
        trainer.losses = []
        trainer.train()
    norms = [entry["grad_norm"] for entry in trainer.state.log_history if "grad_norm" in entry]
    return {"losses": trainer.losses, "gradient_norms": norms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    case, folder = CASES[options.case], options.folder

    with TEXTS.open(newline="", encoding="utf-8") as file:
        all_rows = list(csv.DictReader(file))
    rows = all_rows[: case["rows"]]
    classes = sorted({row["label"] for row in rows})
    set_seed(0)
    if options.case == "tiny":
        model, tokenizer = tiny_model([row["text"] for row in all_rows], len(classes))
    else:
        model, tokenizer = real_model(len(classes))
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    with (folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["text", "label"], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)

    model = AutoModelForSequenceClassification.from_pretrained(
        folder / "model", dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    samples = [
        {
            **tokenizer(row["text"], truncation=True, max_length=case["max_length"]),
            "label": classes.index(row["label"]),
        }
        for row in rows
    ]
    collator = DataCollatorWithPadding(tokenizer)
    first_batch = collator(samples[:BATCH_SIZE])
    output = model(**first_batch)
    output.loss.backward()
    tensors = {name: parameter.grad for name, parameter in model.named_parameters()}
    tensors["logits"] = output.logits.detach()
    model.zero_grad()

    recorded = train(model, samples, collator, case)
    tensors["logits after training"] = model(**first_batch).logits.detach()
    save_file(tensors, folder / "reference.safetensors")
    parameters = {
        "batch_size": BATCH_SIZE,
        "epochs": 1,
        "max_length": case["max_length"],
        "learning_rate": case["rate"],
        "weight_decay": case["decay"],
        "max_grad_norm": case["clip"],
    }
    text = json.dumps({"parameters": parameters, **recorded}, indent=2)
    (folder / "case.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
