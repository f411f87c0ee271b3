"""What is particular to BERT in the forward pass: positions and token types, counted from each question's start."""

from typing import Any

import tensorflow as tf
from transformers import BertConfig, TFBertForMaskedLM, TFBertModel

from pct_tf.backbone.architecture import Config
from pct_tf.backbone.network import Network, Pass, build_without_pooler, count_earlier, normalized
from pct_tf.models.kernels import take


class BertNetwork(Network):
    @staticmethod
    def build_stock_model(config: Config, lm_head: bool) -> Any:
        stock = (TFBertForMaskedLM if lm_head else TFBertModel)(BertConfig.from_dict(dict(config)))
        build_without_pooler(stock, stock.mlm.predictions if lm_head else None)
        return stock

    def _embed(self, embedded: tf.Tensor, input_ids: tf.Tensor, visible: tf.Tensor, how: Pass) -> tuple[tf.Tensor, Any]:
        layer, separators = self.encoder.embeddings, count_earlier(visible & (input_ids == self.special.end)[:, None])
        positions = take(layer.position_embeddings, tf.where(input_ids == self.special.pad, 0, count_earlier(visible)))
        summed = embedded + positions + take(layer.token_type_embeddings, tf.minimum(separators, 1))
        return normalized(layer.LayerNorm, summed), None
