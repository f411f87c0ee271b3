"""XLM-R: its ids and tensor names here, and its forward pass in network.py, which alone imports TensorFlow."""

from functools import partial
from typing import Any

from pct_tf.backbone.architecture import Architecture, Config, Shapes, module_shapes
from pct_tf.backbone.sentence_piece.files import read_sentence_piece
from pct_tf.backbone.sentence_piece.tokenizer import Vocabulary
from pct_tf.backbone.tokenizer import SpecialIds

_WORD_EMBEDDINGS, _WORD_BIAS = "roberta.embeddings.word_embeddings.weight", "lm_head.bias"
VOCABULARY = Vocabulary(
    SpecialIds(start=0, pad=1, end=2, unknown=3, separator=(2, 2)),
    spellings=("<s>", "<pad>", "</s>", "<unk>"),
    mask_spelling="<mask>",
    file="sentencepiece.bpe.model",
    first_pieces=("<unk>", "<s>", "</s>"),
)


def _tensor_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "roberta.embeddings.LayerNorm": (hidden,),
        "lm_head.dense": (hidden, hidden),
        "lm_head.layer_norm": (hidden,),
    }
    return {
        _WORD_EMBEDDINGS: (vocabulary, hidden),
        "roberta.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "roberta.embeddings.token_type_embeddings.weight": (config["type_vocab_size"], hidden),
        **module_shapes(config, "roberta.", ("query", "key", "value"), others),
        _WORD_BIAS: (vocabulary,),
    }


def _network_class() -> Any:
    from pct_tf.backbone.xlm_roberta.network import XLMRobertaNetwork

    return XLMRobertaNetwork


XLM_ROBERTA = Architecture(
    required_config={
        "hidden_act": ("gelu", None),
        "position_embedding_type": ("absolute", None),
        "tie_word_embeddings": (True, None),
    },
    # Positions start at 2.
    max_length=lambda config: config["max_position_embeddings"] - 2,
    read_tokenizer=partial(read_sentence_piece, VOCABULARY),
    usual_ids=VOCABULARY.special,
    encoder_prefix="roberta.",
    lm_head_prefix="lm_head.",
    word_embeddings=_WORD_EMBEDDINGS,
    word_bias=_WORD_BIAS,
    tensor_shapes=_tensor_shapes,
    tensor_aliases={_WORD_BIAS: ("lm_head.decoder.bias",), _WORD_EMBEDDINGS: ("lm_head.decoder.weight",)},
    classifier_layers=("classifier.dense", "classifier.out_proj"),
    class_prefix="XLMRoberta",
    network_class=_network_class,
)
