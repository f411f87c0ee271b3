"""Answer raw text with a Hugging Face export of pct_tf, as its run does. An export holds this file as predict.py.

pip install torch transformers sentencepiece
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from pct_tf.deploy.text_model import TextModel


class Model(TextModel):
    def __init__(self, folder: str | Path, network: Any = None) -> None:
        super().__init__(Path(folder))
        kind = "AutoModelForMaskedLM" if self.about["label_ids"] else "AutoModelForSequenceClassification"
        self.network = network or getattr(transformers, kind).from_pretrained(folder)
        self._read_out = load_file(Path(folder, "read_out.safetensors")) if self.about["read_out_layers"] else {}

    def logits(self, questions: list[list[int]]) -> np.ndarray:
        with torch.no_grad():
            return np.array([torch.cat(self._logits_and_answers(ids)).tolist() for ids in questions])

    def embeddings(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        return self.network.get_input_embeddings().weight.detach()[np.concatenate(texts).astype(int)].cpu().numpy()

    def states(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        tokens, states = self.preprocessor.tokens, []
        for text in texts:
            ids = torch.tensor([[tokens["start"], *text, tokens["end"]]], device=self.network.device)
            with torch.no_grad():
                by_depth = self.network.base_model(ids, output_hidden_states=True).hidden_states
            states.append(by_depth[self.about["search_layer"]][0, 1:-1].cpu().numpy())
        return np.concatenate(states)

    def _logits_and_answers(self, question: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        ids, slot, tokens = torch.tensor(question), self.preprocessor.mask_position(question), self.preprocessor.tokens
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
            logits = logits.lerp(_match_logits(states[match["layer"]], is_text, slot, match), match["share"])
        if not self._read_out:
            return logits, logits
        is_second = (is_end | (ids == tokens["mask"])).cumsum(0) > 0
        sides = [is_text & ~is_second, is_text & is_second]
        rarity = self._read_out["rarity"][ids.clamp(min=0)]
        scores, means = _compare_sides([states[layer] for layer in self.about["read_out_layers"]], sides, rarity)
        features, fit = torch.cat([logits, scores, states[-1][slot], means]), self._read_out
        return fit["weight"] @ ((features - fit["centre"]) / fit["spread"]) + fit["bias"], logits


class PairPipeline(transformers.Pipeline):
    """`pipeline("text-classification")`, for dicts of `text`, `text_pair` and perhaps `language` and `question`."""

    preprocess = _forward = postprocess = None  # `Model` takes all three steps

    def __init__(self, model: Any, *arguments: Any, **options: Any) -> None:
        self._top_k = options.pop("top_k", 1)
        super().__init__(model, *arguments, **options)
        # transformers keeps this file in a folder that is named for the commit which it was taken from.
        name, revision = model.name_or_path, Path(__file__).parent.name
        folder = name if Path(name).is_dir() else huggingface_hub.snapshot_download(name, revision=revision)
        self._pairs = Model(folder, self.model)
        if self._pairs.about["export_id"] != getattr(model.config, "export_id", None):
            raise ValueError(f"the weights and pct.json of {name} are of two exports. Load both from one revision.")

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def __call__(self, inputs: Any, **options: Any) -> Any:
        """With `top_k`, each answer is a list: the run's label, and then the others by their probability."""
        rows: list[Any] = [inputs] if isinstance(inputs, dict | str) else list(inputs)
        top_k = options.get("top_k", self._top_k)
        if not all(isinstance(row, dict) and {"text", "text_pair"} <= row.keys() for row in rows):
            raise ValueError('this model reads pairs. Give each as {"text": PREMISE, "text_pair": HYPOTHESIS}.')
        answers = []
        pairs = [(row["text"], row["text_pair"], row.get("language", ""), row.get("question", "")) for row in rows]
        for answer in self._pairs.predict(pairs):
            scores = dict(zip(self._pairs.about["labels"], answer["probabilities"], strict=True))
            others = sorted(scores.keys() - {answer["label"]}, key=lambda label: -scores[label])
            ranked = [{"label": label, "score": scores.get(label, 0.0)} for label in (answer["label"], *others)]
            ranked[0] |= {"sentences": answer["sentences"]} if answer["sentences"] else {}
            answers.append(ranked[0] if top_k == 1 else ranked[:top_k])
        return answers[0] if isinstance(inputs, dict) else answers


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
