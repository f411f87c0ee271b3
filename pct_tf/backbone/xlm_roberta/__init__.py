"""XLM-R: its ids and tensor names here, and its forward pass in network.py, which alone imports TensorFlow."""

from typing import Any

from pct_tf.backbone.architecture import Architecture, Config, SpecialIds

_WORD_EMBEDDINGS, _WORD_BIAS = "roberta.embeddings.word_embeddings.weight", "lm_head.bias"


def _tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    hidden, inner, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    modules = {
        "roberta.embeddings.LayerNorm": (hidden,),
        "lm_head.dense": (hidden, hidden),
        "lm_head.layer_norm": (hidden,),
    }
    for index in range(config["num_hidden_layers"]):
        layer = {
            f"attention.{name}": (hidden, hidden) for name in ("self.query", "self.key", "self.value", "output.dense")
        }
        norms = dict.fromkeys(("attention.output.LayerNorm", "output.LayerNorm"), (hidden,))
        feed_forward = {"intermediate.dense": (inner, hidden), "output.dense": (hidden, inner)}
        modules |= {f"roberta.encoder.layer.{index}.{k}": v for k, v in {**layer, **norms, **feed_forward}.items()}
    return {
        _WORD_EMBEDDINGS: (vocabulary, hidden),
        "roberta.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "roberta.embeddings.token_type_embeddings.weight": (config["type_vocab_size"], hidden),
        **{f"{module}.weight": shape for module, shape in modules.items()},
        **{f"{module}.bias": shape[:1] for module, shape in modules.items()},
        _WORD_BIAS: (vocabulary,),
    }


def _network_class() -> Any:
    from pct_tf.backbone.xlm_roberta.network import XLMRobertaNetwork

    return XLMRobertaNetwork


XLM_ROBERTA = Architecture(
    required_config={"hidden_act": "gelu", "position_embedding_type": "absolute", "tie_word_embeddings": True},
    # Positions start at 2.
    max_length=lambda config: config["max_position_embeddings"] - 2,
    special=SpecialIds(start=0, pad=1, end=2, unknown=3, separator=(2, 2)),
    tokenizer_file="sentencepiece.bpe.model",
    piece_offset=1,
    encoder_prefix="roberta.",
    lm_head_prefix="lm_head.",
    word_embeddings=_WORD_EMBEDDINGS,
    word_bias=_WORD_BIAS,
    tensor_shapes=_tensor_shapes,
    tensor_aliases={_WORD_BIAS: "lm_head.decoder.bias", _WORD_EMBEDDINGS: "lm_head.decoder.weight"},
    class_prefix="XLMRoberta",
    network_class=_network_class,
)
