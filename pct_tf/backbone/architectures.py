"""The three supported architectures: their configs, special ids and tensor names. No TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pct_tf.backbone.sentence_piece import Vocabulary
from pct_tf.backbone.sentence_piece_files import read_sentence_piece
from pct_tf.backbone.tokenizer import SpecialIds, Tokenizer
from pct_tf.backbone.word_piece import read_word_piece

Config = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Architecture:
    # For keys of config.json, the values that are supported. None stands for a key that is left out.
    required_config: Mapping[str, tuple[Any, ...]]
    # From a model's name and its number of embeddings.
    read_tokenizer: Callable[[str, int], Tokenizer]
    # For a stock model that comes with no tokenizer.
    usual_ids: SpecialIds
    # Tensors, under PyTorch's names.
    encoder_prefix: str
    lm_head_prefix: str
    word_bias: str
    # The shapes of the masked LM's tensors.
    tensor_shapes: Callable[[Config], Shapes]
    # For some tensors, other names that checkpoints use.
    tensor_aliases: Mapping[str, tuple[str, ...]]
    # A sequence classifier's two dense layers.
    classifier_layers: tuple[str, str]
    # transformers' class names start with this.
    class_prefix: str
    # The position id of a question's first token. None if the model knows only the distances between tokens.
    first_position: int | None
    # Whether the tokens after the first separator have the token type 1.
    has_token_types: bool = False

    @property
    def word_embeddings(self) -> str:
        return f"{self.encoder_prefix}embeddings.word_embeddings.weight"

    def max_length(self, config: Config) -> int:
        return config["max_position_embeddings"] - (self.first_position or 0)


def relative_span(config: Config) -> tuple[int, int]:
    """How many distances each way have an embedding of their own, and the distance at which the last one starts."""
    farthest = config.get("max_relative_positions", -1)
    farthest = farthest if farthest > 0 else config["max_position_embeddings"]
    return (config["position_buckets"] if config.get("position_buckets", -1) > 0 else farthest), farthest


def _module_shapes(config: Config, prefix: str, projections: tuple[str, ...], others: Shapes) -> Shapes:
    """The weight and bias of each of an encoder's layers, and of the `others`, given as their weights' shapes."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    layer: Shapes = {f"attention.self.{name}": (hidden, hidden) for name in projections}
    layer |= {"attention.output.dense": (hidden, hidden), "attention.output.LayerNorm": (hidden,)}
    layer |= {"output.LayerNorm": (hidden,), "intermediate.dense": (inner, hidden), "output.dense": (hidden, inner)}
    modules = others | {
        f"{prefix}encoder.layer.{index}.{name}": shape
        for index in range(config["num_hidden_layers"])
        for name, shape in layer.items()
    }
    return {
        **{f"{module}.weight": shape for module, shape in modules.items()},
        **{f"{module}.bias": shape[:1] for module, shape in modules.items()},
    }


def _xlm_roberta_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "roberta.embeddings.LayerNorm": (hidden,),
        "lm_head.dense": (hidden, hidden),
        "lm_head.layer_norm": (hidden,),
    }
    return {
        "roberta.embeddings.word_embeddings.weight": (vocabulary, hidden),
        "roberta.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "roberta.embeddings.token_type_embeddings.weight": (config["type_vocab_size"], hidden),
        **_module_shapes(config, "roberta.", ("query", "key", "value"), others),
        "lm_head.bias": (vocabulary,),
    }


def _bert_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "bert.embeddings.LayerNorm": (hidden,),
        "cls.predictions.transform.dense": (hidden, hidden),
        "cls.predictions.transform.LayerNorm": (hidden,),
    }
    return {
        "bert.embeddings.word_embeddings.weight": (vocabulary, hidden),
        "bert.embeddings.position_embeddings.weight": (config["max_position_embeddings"], hidden),
        "bert.embeddings.token_type_embeddings.weight": (2, hidden),
        **_module_shapes(config, "bert.", ("query", "key", "value"), others),
        "cls.predictions.bias": (vocabulary,),
    }


def _deberta_shapes(config: Config) -> Shapes:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    others: Shapes = {
        "deberta.embeddings.LayerNorm": (hidden,),
        "deberta.encoder.LayerNorm": (hidden,),
        "cls.predictions.transform.dense": (hidden, hidden),
        "cls.predictions.transform.LayerNorm": (hidden,),
    }
    return {
        "deberta.embeddings.word_embeddings.weight": (vocabulary, hidden),
        "deberta.encoder.rel_embeddings.weight": (2 * relative_span(config)[0], hidden),
        **_module_shapes(config, "deberta.", ("query_proj", "key_proj", "value_proj"), others),
        "cls.predictions.bias": (vocabulary,),
    }


XLM_ROBERTA_PIECES = Vocabulary(
    SpecialIds(start=0, pad=1, end=2, unknown=3, separator=(2, 2)),
    spellings=("<s>", "<pad>", "</s>", "<unk>"),
    mask_spelling="<mask>",
    file="sentencepiece.bpe.model",
    first_pieces=("<unk>", "<s>", "</s>"),
)
DEBERTA_PIECES = Vocabulary(
    SpecialIds(start=1, pad=0, end=2, unknown=3, separator=(2,)),
    spellings=("[PAD]", "[CLS]", "[SEP]", "[UNK]"),
    mask_spelling="[MASK]",
    file="spm.model",
    first_pieces=("[PAD]", "[CLS]", "[SEP]", "[UNK]"),
    # spm.model can spell an unknown character in bytes, which the tokenizer of transformers never does.
    prefers_json=True,
    keeps_space_before_added=True,
)
# transformers' TensorFlow classes would ignore other values of the first two.
_PLAIN_ENCODER = {
    "position_embedding_type": ("absolute", None),
    "tie_word_embeddings": (True, None),
    "is_decoder": (False, None),
}
XLM_ROBERTA = Architecture(
    required_config=_PLAIN_ENCODER,
    read_tokenizer=partial(read_sentence_piece, XLM_ROBERTA_PIECES),
    usual_ids=XLM_ROBERTA_PIECES.special,
    encoder_prefix="roberta.",
    lm_head_prefix="lm_head.",
    word_bias="lm_head.bias",
    tensor_shapes=_xlm_roberta_shapes,
    tensor_aliases={
        "lm_head.bias": ("lm_head.decoder.bias",),
        "roberta.embeddings.word_embeddings.weight": ("lm_head.decoder.weight",),
    },
    classifier_layers=("classifier.dense", "classifier.out_proj"),
    class_prefix="XLMRoberta",
    first_position=2,
)
BERT = Architecture(
    required_config={**_PLAIN_ENCODER, "type_vocab_size": (2, None)},
    read_tokenizer=lambda name, embeddings: read_word_piece(name),
    usual_ids=SpecialIds(start=101, pad=0, end=102, unknown=100, separator=(102,)),
    encoder_prefix="bert.",
    lm_head_prefix="cls.",
    word_bias="cls.predictions.bias",
    tensor_shapes=_bert_shapes,
    tensor_aliases={
        "cls.predictions.bias": ("cls.predictions.decoder.bias",),
        "bert.embeddings.word_embeddings.weight": ("cls.predictions.decoder.weight",),
    },
    classifier_layers=("bert.pooler.dense", "classifier"),
    class_prefix="Bert",
    first_position=0,
    has_token_types=True,
)
# In the form of DeBERTaV3 and mDeBERTa.
DEBERTA_V2 = Architecture(
    required_config={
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
    read_tokenizer=partial(read_sentence_piece, DEBERTA_PIECES),
    usual_ids=DEBERTA_PIECES.special,
    encoder_prefix="deberta.",
    lm_head_prefix="cls.",
    word_bias="cls.predictions.bias",
    tensor_shapes=_deberta_shapes,
    tensor_aliases={
        "cls.predictions.bias": ("cls.predictions.decoder.bias", "lm_predictions.lm_head.bias"),
        **{
            f"cls.predictions.transform.{name}": (f"lm_predictions.lm_head.{name}",)
            for name in ("dense.weight", "dense.bias", "LayerNorm.weight", "LayerNorm.bias")
        },
    },
    classifier_layers=("pooler.dense", "classifier"),
    class_prefix="DebertaV2",
    first_position=None,
)
# By config.json's model_type.
ARCHITECTURES = {"xlm-roberta": XLM_ROBERTA, "deberta-v2": DEBERTA_V2, "bert": BERT}
