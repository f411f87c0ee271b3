"""DeBERTa-v2 in the form of DeBERTaV3 and mDeBERTa: its ids and tensor names. Its forward pass is in network.py."""

from functools import partial
from typing import Any

from pct_tf.backbone.architecture import Architecture, Config, Shapes, module_shapes
from pct_tf.backbone.sentence_piece.files import read_sentence_piece
from pct_tf.backbone.sentence_piece.tokenizer import Vocabulary
from pct_tf.backbone.tokenizer import SpecialIds

_WORD_EMBEDDINGS, _WORD_BIAS = "deberta.embeddings.word_embeddings.weight", "cls.predictions.bias"
_SPECIAL_TOKENS = ("[PAD]", "[CLS]", "[SEP]", "[UNK]")
VOCABULARY = Vocabulary(
    SpecialIds(start=1, pad=0, end=2, unknown=3, separator=(2,)),
    spellings=_SPECIAL_TOKENS,
    mask_spelling="[MASK]",
    file="spm.model",
    first_pieces=_SPECIAL_TOKENS,
    # spm.model can spell an unknown character in bytes, which the tokenizer of transformers never does.
    prefers_json=True,
    keeps_space_before_added=True,
)


def relative_span(config: Config) -> tuple[int, int]:
    """How many distances each way have an embedding of their own, and the distance at which the last one starts."""
    farthest = config.get("max_relative_positions", -1)
    farthest = farthest if farthest > 0 else config["max_position_embeddings"]
    return (config["position_buckets"] if config.get("position_buckets", -1) > 0 else farthest), farthest


def _tensor_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "deberta.embeddings.LayerNorm": (hidden,),
        "deberta.encoder.LayerNorm": (hidden,),
        "cls.predictions.transform.dense": (hidden, hidden),
        "cls.predictions.transform.LayerNorm": (hidden,),
    }
    return {
        _WORD_EMBEDDINGS: (vocabulary, hidden),
        "deberta.encoder.rel_embeddings.weight": (2 * relative_span(config)[0], hidden),
        **module_shapes(config, "deberta.", ("query_proj", "key_proj", "value_proj"), others),
        _WORD_BIAS: (vocabulary,),
    }


def _network_class() -> Any:
    from pct_tf.backbone.deberta_v2.network import DebertaV2Network

    return DebertaV2Network


DEBERTA_V2 = Architecture(
    required_config={
        "hidden_act": ("gelu", None),
        "pooler_hidden_act": ("gelu", None),
        "relative_attention": (True,),
        "share_att_key": (True,),
        "pos_att_type": (["p2c", "c2p"], ["c2p", "p2c"], "p2c|c2p", "c2p|p2c"),
        "norm_rel_ebd": ("layer_norm",),
        "position_biased_input": (False,),
        "type_vocab_size": (0, None),
        "conv_kernel_size": (0, None),
        "tie_word_embeddings": (True, None),
    },
    max_length=lambda config: config["max_position_embeddings"],
    read_tokenizer=partial(read_sentence_piece, VOCABULARY),
    usual_ids=VOCABULARY.special,
    encoder_prefix="deberta.",
    lm_head_prefix="cls.",
    word_embeddings=_WORD_EMBEDDINGS,
    word_bias=_WORD_BIAS,
    tensor_shapes=_tensor_shapes,
    tensor_aliases={
        _WORD_BIAS: ("cls.predictions.decoder.bias", "lm_predictions.lm_head.bias"),
        **{
            f"cls.predictions.transform.{name}": (f"lm_predictions.lm_head.{name}",)
            for name in ("dense.weight", "dense.bias", "LayerNorm.weight", "LayerNorm.bias")
        },
    },
    classifier_layers=("pooler.dense", "classifier"),
    class_prefix="DebertaV2",
    network_class=_network_class,
)
