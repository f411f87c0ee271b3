"""A LiteRT model's dense layers in 8 bits. LiteRT then rounds each token's input to 8 bits too, on a scale of its own.

A few dimensions of a transformer's states are far larger than the rest, and would leave the rest few levels. So each
layer's input is first centred and evened out, and its weights and bias make up for that, after Xiao et al. (2023).
The converter's own option lacks this, and also rounds the positions and a read-out, each table on a single scale.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from pct_tf.deploy.embedding_tables import in_eight_bits

# The version of FULLY_CONNECTED that has a scale for each row of its weights.
_SCALE_FOR_EACH_ROW = 12


class _Balance(NamedTuple):
    """A layer's new input is (input - centre) / spread."""

    centre: np.ndarray
    spread: np.ndarray


def quantize(content: bytes, hidden: int, signature: str, examples: Sequence[dict[str, np.ndarray]]) -> bytearray:
    """`examples` are inputs of `signature`, on which each layer's usual input is measured."""
    file = _File(content, hidden)
    balances = _measure(file, content, signature, examples)
    twins = _twins(file, balances)
    for graph in file.model.subgraphs:
        _rewrite(file, graph, balances, twins)
        for tensor in graph.tensors:
            tensor.name = ""  # these take megabytes, and a signature has names of its own
    builder = _SharingBuilder(len(content) // 2)
    builder.Finish(file.model.Pack(builder), file_identifier=b"TFL3")
    return builder.Output()


class _SharingBuilder(flatbuffers.Builder):
    """Writes equal vectors once. Every signature repeats each layer's scales."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._offsets: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, values: np.ndarray) -> int:
        if values.dtype == np.uint8:  # a buffer, which must start at a multiple of 16
            self.Prep(16, values.size)
            return super().CreateNumpyVector(values)
        if (key := (values.dtype.str, values.tobytes())) not in self._offsets:
            self._offsets[key] = super().CreateNumpyVector(values)
        return self._offsets[key]


class _File:
    """The parsed model. Its graphs, one for each signature, share their constants' buffers."""

    def __init__(self, content: bytes, hidden: int) -> None:
        self.model, self._hidden = flatbuffer_utils.convert_bytearray_to_object(content), hidden
        self._originals = [buffer.data for buffer in self.model.buffers]
        self._added: dict[bytes, int] = {}
        self._steps: dict[int, np.ndarray] = {}

    def dense_layers(self, graph: Any) -> Iterator[tuple[Any, Any]]:
        """Each operator with its weights. One with few outputs, as for the labels, stays in float."""
        for operator in list(graph.operators):
            if self.model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.FULLY_CONNECTED:
                weights = graph.tensors[operator.inputs[1]]
                if self._originals[weights.buffer] is not None and min(weights.shape) >= self._hidden:
                    yield operator, weights

    def values(self, tensor: Any) -> np.ndarray:
        return self._originals[tensor.buffer].view(np.float32).reshape(tensor.shape)

    def round_weights(self, weights: Any, balance: _Balance | None) -> np.ndarray:
        """Put a layer's buffer in 8 bits, once for all graphs, and give each row's step."""
        if weights.buffer not in self._steps:
            matrix = self.values(weights)
            levels, steps = in_eight_bits(matrix * balance.spread if balance else matrix)
            self.model.buffers[weights.buffer].data = levels.ravel().view(np.uint8)
            self._steps[weights.buffer] = steps.ravel()
        return self._steps[weights.buffer]

    def add_tensor(self, graph: Any, shape: Sequence[int], values: np.ndarray | None = None) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"balancing_{len(graph.tensors)}", list(shape)
        if values is not None:
            # One buffer for all graphs, by which LiteRT knows to hold a layer in memory only once.
            if (content := values.astype(np.float32).tobytes()) not in self._added:
                self._added[content] = len(self.model.buffers)
                self.model.buffers.append(schema.BufferT())
                self.model.buffers[-1].data = np.frombuffer(content, np.uint8)
            tensor.buffer = self._added[content]
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def insert(self, graph: Any, before: Any, name: str, source: int, constant: np.ndarray) -> int:
        """Add the operator `Add` or `Mul`, of a tensor and a constant, and give its result."""
        code, codes = getattr(schema.BuiltinOperator, name.upper()), self.model.operatorCodes
        if code not in [each.builtinCode for each in codes]:
            codes.append(schema.OperatorCodeT())
            codes[-1].builtinCode = codes[-1].deprecatedBuiltinCode = code
        # A dense layer flattens its input, so a state may still be split by head.
        shape = list(graph.tensors[source].shape)
        last = next(shape[-count:] for count in range(1, len(shape) + 1) if np.prod(shape[-count:]) == constant.size)
        operator = schema.OperatorT()
        operator.opcodeIndex = [each.builtinCode for each in codes].index(code)
        operator.inputs = [source, self.add_tensor(graph, last, constant)]
        operator.outputs = [self.add_tensor(graph, shape)]
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{name}Options")
        operator.builtinOptions = getattr(schema, f"{name}OptionsT")()
        graph.operators.insert(next(n for n, each in enumerate(graph.operators) if each is before), operator)
        return operator.outputs[0]


def _measure(file: _File, content: bytes, signature: str, examples: Sequence[Any]) -> dict[int, _Balance]:
    """By the buffer of a layer's weights. Layers with one input, as queries, keys and values are, share a balance."""
    index = next(each.subgraphIndex for each in file.model.signatureDefs if each.signatureKey.decode() == signature)
    readers, inputs = defaultdict(list), defaultdict(list)
    for operator, weights in file.dense_layers(file.model.subgraphs[index]):
        readers[int(operator.inputs[0])].append(weights)
    interpreter = Interpreter(
        model_content=content,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    run = interpreter.get_signature_runner(signature)
    for example in examples:
        run(**example)
        for source, layers in readers.items():
            inputs[source].append(interpreter.get_tensor(source, index).reshape(-1, layers[0].shape[1]))
    balances: dict[int, _Balance] = {}
    for source, layers in readers.items():
        seen = np.concatenate(inputs[source])
        # A unit that the examples leave quiet may not stay so, and is not amplified.
        deviation = seen.std(0)
        deviation = np.maximum(deviation, np.median(deviation)) + 1e-3
        size = np.sqrt(np.square(np.concatenate([file.values(weights) for weights in layers])).mean(0)) + 1e-6
        balances |= dict.fromkeys([each.buffer for each in layers], _Balance(seen.mean(0), np.sqrt(deviation / size)))
    return balances


def _twins(file: _File, balances: dict[int, _Balance]) -> dict[int, tuple[int, np.ndarray]]:
    """Find for a layer that was not measured one that has its weights, but for a factor on each column.

    DeBERTa projects states and distances alike, and the converter folds a layer norm into the first of the two.
    """
    layers = {each.buffer: file.values(each) for graph in file.model.subgraphs for _, each in file.dense_layers(graph)}
    twins = {}
    for own, other in itertools.product(layers.keys() - balances.keys(), balances):
        ours, theirs = layers[own][:16], layers[other][:16]
        if layers[own].shape == layers[other].shape:
            factors = (ours * theirs).sum(0) / (np.square(theirs).sum(0) + 1e-30)
            if np.allclose(theirs * factors, ours, rtol=1e-3, atol=1e-7):
                twins[own] = other, factors
    return twins


def _rewrite(file: _File, graph: Any, balances: dict[int, _Balance], twins: dict[int, tuple[int, np.ndarray]]) -> None:
    balanced: dict[tuple[int, int], int] = {}
    for operator, weights, buffer in [(*layer, layer[1].buffer) for layer in file.dense_layers(graph)]:
        if balance := balances.get(buffer):
            source, kernel, bias = map(int, operator.inputs)
            key = source, id(balance)
            if key not in balanced:
                centred = file.insert(graph, operator, "Add", source, -balance.centre)
                balanced[key] = file.insert(graph, operator, "Mul", centred, 1 / balance.spread)
            shifted = file.values(weights) @ balance.centre + (file.values(graph.tensors[bias]) if bias >= 0 else 0.0)
            operator.inputs = [balanced[key], kernel, file.add_tensor(graph, shifted.shape, shifted)]
        elif twin := twins.get(buffer):
            (source, *others), balance = map(int, operator.inputs), balances[twin[0]]
            operator.inputs = [file.insert(graph, operator, "Mul", source, twin[1] / balance.spread), *others]
            file.model.buffers[buffer].data, weights.buffer = None, twin[0]
        steps = file.round_weights(weights, balance)
        weights.type, weights.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
        weights.quantization.scale, weights.quantization.zeroPoint = steps, np.zeros(len(steps), np.int64)
        operator.builtinOptions.asymmetricQuantizeInputs = True
        file.model.operatorCodes[operator.opcodeIndex].version = _SCALE_FOR_EACH_ROW
