"""PCT in plain PyTorch on the stock XLMRobertaForMaskedLM, from equations 1 to 5 of Qi et al. (2022).

It shares no code with pct_tf, and runs in the environment of benchmarks/requirements-peers.txt. It reads a list of
jobs as JSON from stdin, and prints a list of results. experiments/check_update.py writes the jobs.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from torch.nn import functional
from transformers import XLMRobertaForMaskedLM

START, PAD, END, UNKNOWN = 0, 1, 2, 3
MAX_LENGTH = 128
LABEL_PIECES = ("yes", "may", "no")
# Keras's defaults. torch.optim's are 1e-8 and 0.99.
EPSILON, RMSPROP_DECAY = 1e-7, 0.9

# A template, a premise and a hypothesis.
Question = list[str]


class Cloze:
    """A stock model with dropout off, which answers a padded batch of questions."""

    def __init__(self, folder: str) -> None:
        self.model: Any = XLMRobertaForMaskedLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=str(Path(folder, "sentencepiece.bpe.model")))
        # XLM-R's ids are SentencePiece's plus one, and the mask comes last.
        self.mask = self.pieces.get_piece_size() + 1
        self.label_ids = torch.tensor([self.pieces.piece_to_id(piece) + 1 for piece in LABEL_PIECES])

    def encode(self, text: str) -> list[int]:
        return [piece + 1 if piece else UNKNOWN for piece in self.pieces.encode(text)]

    def ids(self, template: str, premise: str, hypothesis: str) -> torch.Tensor:
        prompt = template.removeprefix("{premise}{sep}")
        before, after = (self.encode(part.replace("{hypothesis}", hypothesis)) for part in prompt.split("{mask}"))
        ids = [START, *self.encode(premise), END, END, *before, self.mask, *after, END]
        if len(ids) > MAX_LENGTH:
            raise ValueError(f"this loop cuts nothing, and a question has {len(ids)} tokens: {premise}")
        return torch.tensor(ids)

    def logits(self, questions: list[Question]) -> torch.Tensor:
        """At the mask. [questions, vocabulary]"""
        rows = [self.ids(*question) for question in questions]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD)
        return self.model(input_ids=ids, attention_mask=(ids != PAD).long()).logits[ids == self.mask]


def pct_loss(cloze: Cloze, batch: dict[str, Any]) -> torch.Tensor:
    log_p, log_q = (cloze.logits(batch[view]).log_softmax(-1) for view in ("original", "augmented"))  # equation 1
    answers = cloze.label_ids[batch["labels"]]
    cross_entropies = functional.nll_loss(log_p, answers) + functional.nll_loss(log_q, answers)  # 2 and 3
    divergences = (log_p.exp() * (log_p - log_q)).sum(-1) + (log_q.exp() * (log_q - log_p)).sum(-1)  # 4
    return cross_entropies + divergences.mean()  # 5


def rates(recipe: dict[str, Any], steps: int) -> list[float]:
    """The warm-up's last step has the whole rate, and the decay would reach zero one step after the end."""
    rising = round(recipe["warmup"] * steps)
    shares = [(step + 1) / rising for step in range(rising)]
    shares += [left / (steps - rising) if recipe["decays"] else 1.0 for left in range(steps - rising, 0, -1)]
    return [recipe["rate"] * share for share in shares]


def train(cloze: Cloze, recipe: dict[str, Any], batches: list[dict[str, Any]]) -> list[float]:
    weights, is_adam = cloze.model.parameters(), recipe["optimizer"] == "adam"
    optimizer: Any = (
        torch.optim.Adam(weights, fused=True) if is_adam else torch.optim.RMSprop(weights, alpha=RMSPROP_DECAY)
    )
    (group,), losses = optimizer.param_groups, []
    for step, (batch, rate) in enumerate(zip(batches, rates(recipe, len(batches)), strict=True), 1):
        # Keras's Adam adds epsilon to the root of the second moment before the bias correction, and PyTorch's after.
        group.update(lr=rate, eps=EPSILON / math.sqrt(1 - group["betas"][1] ** step) if is_adam else EPSILON)
        loss = pct_loss(cloze, batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def run(job: dict[str, Any]) -> dict[str, Any]:
    """Train from `model`, and compare the logits of `tests` with those that the weights in `trained` give."""
    cloze = Cloze(job["model"])
    with torch.no_grad():
        before = cloze.logits(job["tests"])
    losses = train(cloze, job["recipe"], job["batches"])
    with torch.no_grad():
        after, theirs = cloze.logits(job["tests"]), Cloze(job["trained"]).logits(job["tests"])
    return {
        "losses": losses,
        "probabilities": after[:, cloze.label_ids].softmax(-1).tolist(),
        "logits_moved": (after - before).abs().max().item(),
        "logit_difference": (after - theirs).abs().max().item(),
    }


if __name__ == "__main__":
    print(json.dumps([run(job) for job in json.load(sys.stdin)]))
