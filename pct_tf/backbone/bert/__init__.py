"""BERT and mBERT: their tensor names here, their tokenizer in word_piece.py, and their forward pass in network.py."""

from typing import Any

from pct_tf.backbone.architecture import Architecture, Config, Shapes, module_shapes
from pct_tf.backbone.bert.word_piece import read_word_piece
from pct_tf.backbone.tokenizer import SpecialIds

_WORD_EMBEDDINGS, _WORD_BIAS = "bert.embeddings.word_embeddings.weight", "cls.predictions.bias"


def _tensor_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "bert.embeddings.LayerNorm": (hidden,),
        "cls.predictions.transform.dense": (hidden, hidden),
        "cls.predictions.transform.LayerNorm": (hidden,),
    }
    return {
        _WORD_EMBEDDINGS: (vocabulary, hidden),
        "bert.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "bert.embeddings.token_type_embeddings.weight": (2, hidden),
        **module_shapes(config, "bert.", ("query", "key", "value"), others),
        _WORD_BIAS: (vocabulary,),
    }


def _network_class() -> Any:
    from pct_tf.backbone.bert.network import BertNetwork

    return BertNetwork


BERT = Architecture(
    required_config={
        "hidden_act": ("gelu", None),
        "position_embedding_type": ("absolute", None),
        "tie_word_embeddings": (True, None),
        "type_vocab_size": (2, None),
        "is_decoder": (False, None),
    },
    max_length=lambda config: config["max_position_embeddings"],
    read_tokenizer=lambda name, embeddings: read_word_piece(name),
    usual_ids=SpecialIds(start=101, pad=0, end=102, unknown=100, separator=(102,)),
    encoder_prefix="bert.",
    lm_head_prefix="cls.",
    word_embeddings=_WORD_EMBEDDINGS,
    word_bias=_WORD_BIAS,
    tensor_shapes=_tensor_shapes,
    tensor_aliases={
        _WORD_BIAS: ("cls.predictions.decoder.bias",),
        _WORD_EMBEDDINGS: ("cls.predictions.decoder.weight",),
    },
    classifier_layers=("bert.pooler.dense", "classifier"),
    class_prefix="Bert",
    network_class=_network_class,
    has_token_types=True,
)
