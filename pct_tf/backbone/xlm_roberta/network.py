"""What is particular to XLM-R in the forward pass: absolute positions, counted from each question's start."""

from typing import Any

import tensorflow as tf
from transformers import TFXLMRobertaForMaskedLM, TFXLMRobertaModel, XLMRobertaConfig

from pct_tf.backbone.architecture import Config
from pct_tf.backbone.network import Network, Pass, build_without_pooler, count_earlier, normalized
from pct_tf.models.kernels import dense, gelu, take


class XLMRobertaNetwork(Network):
    @staticmethod
    def build_stock_model(config: Config, lm_head: bool) -> Any:
        stock = (TFXLMRobertaForMaskedLM if lm_head else TFXLMRobertaModel)(XLMRobertaConfig.from_dict(dict(config)))
        build_without_pooler(stock, stock.lm_head if lm_head else None)
        return stock

    @property
    def lm_head(self) -> Any:
        return self.stock.lm_head

    def transform_for_words(self, states: tf.Tensor) -> tf.Tensor:
        return normalized(self.lm_head.layer_norm, gelu(dense(self.lm_head.dense, states), fuse=False))

    def _embed(self, embedded: tf.Tensor, input_ids: tf.Tensor, visible: tf.Tensor, how: Pass) -> tuple[tf.Tensor, Any]:
        layer, pad = self.encoder.embeddings, self.special.pad
        positions = take(layer.position_embeddings, tf.where(input_ids == pad, pad, pad + 1 + count_earlier(visible)))
        summed = embedded + positions + take(layer.token_type_embeddings, tf.constant([0]))
        return normalized(layer.LayerNorm, summed), None
