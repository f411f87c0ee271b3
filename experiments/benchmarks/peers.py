"""PyTorch's and ONNX Runtime's side of the benchmark. It runs in the environment of requirements-peers.txt."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

from experiments.benchmarks.turns import serve

Actions = dict[str, Callable[..., dict[str, Any]]]
PAD = 1
# Questions in a micro-batch: few enough to need little padding, and enough for matrix products at full speed.
MICRO_BATCH = 16


def load(model: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForMaskedLM.from_pretrained(model, dtype=torch.float32, attn_implementation="sdpa")


def padded(questions: list[list[int]]) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, questions)), batch_first=True, padding_value=PAD)


def by_length(questions: list[list[int]], size: int) -> Iterator[tuple[list[int], torch.Tensor]]:
    order = sorted(range(len(questions)), key=lambda index: len(questions[index]))
    for start in range(0, len(order), size):
        yield order[start : start + size], padded([questions[index] for index in order[start : start + size]])


def training(model_name: str, micro_batch: str, precision: str = "float32") -> Actions:
    model = load(model_name).train()
    optimizer, mask = torch.optim.Adam(model.parameters(), 5e-5, fused=True), model.config.vocab_size - 1

    def step(questions: list[list[list[int]]], answers: list[int]) -> dict[str, Any]:
        groups = list(by_length(questions[0] + questions[1], int(micro_batch)))
        # One look-up for all micro-batches, since each look-up costs a gradient of the table's size.
        words = model.roberta.embeddings.word_embeddings(torch.cat([ids.flatten() for _, ids in groups]))
        states = []
        for (_, ids), embedded in zip(groups, words.split([ids.numel() for _, ids in groups]), strict=True):
            # As in our step, the head's product stays in float32.
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                hidden = model.roberta(inputs_embeds=embedded.view(*ids.shape, -1), attention_mask=ids != PAD)[0]
            states.append(hidden[ids == mask].float())
        order = torch.tensor([index for members, _ in groups for index in members])
        log_p, log_q = model.lm_head(torch.cat(states)[order.argsort()]).log_softmax(-1).chunk(2)
        entropy = sum(torch.nn.functional.nll_loss(each, torch.tensor(answers)) for each in (log_p, log_q))
        loss = entropy + ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return {"loss": loss.item(), "pairs": len(answers)}

    return {"step": step}


class LabelLogits(torch.nn.Module):
    """The head at the mask, and only its label rows."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, label_ids: torch.Tensor, visible: torch.Tensor | None = None) -> torch.Tensor:
        visible = ids != PAD if visible is None else visible
        hidden, head = self.model.roberta(input_ids=ids, attention_mask=visible)[0], self.model.lm_head
        at_mask = hidden[torch.arange(ids.shape[0]), (ids == self.model.config.vocab_size - 1).long().argmax(1)]
        states = head.layer_norm(torch.nn.functional.gelu(head.dense(at_mask)))
        return states @ self.model.roberta.embeddings.word_embeddings.weight[label_ids].T + head.bias[label_ids]


def evaluation(model_name: str, engine: str) -> Actions:
    module = LabelLogits(load(model_name)).eval()
    compute: Callable[[torch.Tensor, torch.Tensor], Any] = torch.inference_mode()(module)
    if engine == "onnx":
        compute = onnx_session(module)

    def evaluate(questions: list[list[int]], label_ids: list[int]) -> dict[str, Any]:
        logits: dict[int, list[float]] = {}
        for members, ids in by_length(questions, MICRO_BATCH):
            logits.update(zip(members, compute(ids, torch.tensor(label_ids)).tolist(), strict=True))
        return {"pairs": len(questions), "logits": [logits[index] for index in range(len(questions))]}

    return {"evaluate": evaluate}


def onnx_session(module: LabelLogits) -> Callable[[torch.Tensor, torch.Tensor], Any]:
    import onnxruntime

    module.model.set_attn_implementation("eager")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        example = (padded([[0, 5, 6, 7, 2], [0, 5, 2]]), torch.tensor([4, 5, 6]))
        axes = {"ids": {0: "questions", 1: "tokens"}, "label_ids": {0: "labels"}}
        torch.onnx.export(
            module, example, f"{folder}/model.onnx", input_names=list(axes), dynamic_axes=axes, dynamo=False
        )
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options, providers=["CPUExecutionProvider"])
    return lambda ids, label_ids: session.run(None, {"ids": ids.numpy(), "label_ids": label_ids.numpy()})[0]


if __name__ == "__main__":
    roles: dict[str, Callable[..., Actions]] = {"training": training, "evaluation": evaluation}
    serve(roles[sys.argv[1]](*sys.argv[2:]))
