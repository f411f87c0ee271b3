"""Answer raw text with a Hugging Face export of pct_tf, as its run does. An export holds this file as predict.py.

pip install torch transformers sentencepiece
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from pct_tf.answering.steps import TextModel


class Model(TextModel):
    def __init__(self, folder: str | Path) -> None:
        super().__init__(Path(folder))
        kind = "AutoModelForMaskedLM" if self.about["label_ids"] else "AutoModelForSequenceClassification"
        self.network = getattr(transformers, kind).from_pretrained(folder)
        self._read_out = load_file(Path(folder, "read_out.safetensors")) if self.about["read_out_layers"] else {}

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        with torch.no_grad():
            return np.reshape([self._label_logits(ids).tolist() for ids in questions], (-1, len(self.about["labels"])))

    def _label_logits(self, question: list[int]) -> torch.Tensor:
        ids, slot, tokens = torch.tensor(question), self.asking.slot(question), self.asking.tokens
        is_end = ids == tokens["end"]
        # The soft tokens -1, -2, ... are the last embeddings.
        first_soft = self.network.config.vocab_size - len(self.about["soft_tokens"])
        inputs = {"input_ids": torch.where(ids < 0, first_soft - 1 - ids, ids)}
        if self.about["token_types"]:
            inputs["token_type_ids"] = (is_end.cumsum(0) - is_end.long()).clamp(max=1)
        batch = {name: values[None].to(self.network.device) for name, values in inputs.items()}
        output = self.network(**batch, output_hidden_states=True)
        logits, states = output.logits[0].cpu(), [each[0].cpu() for each in output.hidden_states]
        if self.about["label_ids"]:
            logits = torch.stack([logits[slot, words].mean() for words in self.about["label_ids"]])
        is_text = (ids >= 0) & ~is_end & (ids != tokens["start"]) & (ids != tokens["mask"])
        if match := self.about["token_match"]:
            return logits.lerp(_match_logits(states[match["layer"]], is_text, slot, match), match["share"])
        if not self._read_out:
            return logits
        is_second = (is_end | (ids == tokens["mask"])).cumsum(0) > 0
        sides = [is_text & ~is_second, is_text & is_second]
        rarity = self._read_out["rarity"][ids.clamp(min=0)]
        scores, means = _compare_sides([states[layer] for layer in self.about["read_out_layers"]], sides, rarity)
        features = (torch.cat([logits, scores, states[-1][slot], means]) - self._read_out["centre"]) / self._read_out[
            "spread"
        ]
        return self._read_out["weight"] @ features + self._read_out["bias"]


def _match_logits(states: torch.Tensor, is_text: torch.Tensor, slot: int, match: dict[str, Any]) -> torch.Tensor:
    """The token match: how well the tokens after the mask are matched by those before it."""
    places, units = torch.arange(len(states)), torch.nn.functional.normalize(states - states[is_text].mean(0))
    cosines = units[is_text & (places > slot)] @ units[is_text & (places < slot)].T
    score = cosines.amax(1).mean() if cosines.numel() else 0.0
    return score * torch.tensor(match["slopes"]) + torch.tensor(match["intercepts"])


def _compare_sides(
    layers: list[torch.Tensor], sides: list[torch.Tensor], rarity: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The read-out's match scores, and the two sentences' mean states with their gap. A side may be empty."""
    members = torch.stack(sides).float()  # [2, tokens]
    weights, scores = _shares(members * rarity), []
    for states in layers:
        centred = states - _shares(members.sum(0)) @ states
        units = torch.nn.functional.normalize(centred)
        scores += [(units @ units.T).where(sides[1 - own], -1.0).amax(1) @ weights[own] for own in (1, 0)]
    first, second = weights @ centred
    mean_square = _shares(members.sum(0) * rarity) @ centred.square().sum(1)
    scores.append(((first - second).square().sum() / mean_square).nan_to_num(0.0, 0.0).sqrt())
    first, second = _shares(members) @ states
    return torch.stack(scores), torch.cat([first, second, (first - second).abs()])


def _shares(weights: torch.Tensor) -> torch.Tensor:
    return (weights / weights.sum(-1, keepdim=True)).nan_to_num()
