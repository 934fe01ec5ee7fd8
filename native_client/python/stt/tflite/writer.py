"""Writes a TFLite file one operation at a time.

TensorFlow's converter is of no use here: it chooses its own tensor names and operation versions,
and Coqui STT 1.4's client accepts neither.
"""

import struct
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stt.errors import require

PACKAGE = "ai-edge-litert"

_SCHEMA_VERSION = 3
_LAST_ONE_BYTE_CODE = 127
_MOST_BYTES_OF_A_TENSORS_RECORDS = 512
_OPTIONS = {
    "ADD": "Add",
    "BATCH_MATMUL": "BatchMatMul",
    "CONCATENATION": "Concatenation",
    "CONV_2D": "Conv2D",
    "CUMSUM": "Cumsum",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "DIV": "Div",
    "FULLY_CONNECTED": "FullyConnected",
    "GATHER": "Gather",
    "GELU": "Gelu",
    "MEAN": "Reducer",
    "MIRROR_PAD": "MirrorPad",
    "MUL": "Mul",
    "PACK": "Pack",
    "REDUCE_MAX": "Reducer",
    "SOFTMAX": "Softmax",
    "SPLIT": "Split",
    "STRIDED_SLICE": "StridedSlice",
    "SUB": "Sub",
    "UNPACK": "Unpack",
}


def schema() -> ModuleType:
    return require("ai_edge_litert.schema_py_generated", PACKAGE)


def interpreter_for(content: bytes, threads: int, xnnpack: bool) -> Any:
    litert = require("ai_edge_litert.interpreter", PACKAGE)
    kinds = litert.OpResolverType
    kind = kinds.AUTO if xnnpack else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return litert.Interpreter(
        model_content=content, num_threads=threads, experimental_op_resolver_type=kind
    )


class Writer:
    """Builds a TFLite file. A tensor is named by its index, and LiteRT infers the shapes."""

    def __init__(self) -> None:
        self._schema = fb = schema()
        self._graph = fb.SubGraphT()
        self._graph.tensors, self._graph.operators, self._graph.inputs = [], [], []
        self._model = fb.ModelT()
        self._model.version, self._model.subgraphs = _SCHEMA_VERSION, [self._graph]
        self._model.buffers, self._model.operatorCodes = [fb.BufferT()], []
        self._codes: dict[tuple[str, int], int] = {}
        self._input_shapes: dict[int, Sequence[int]] = {}

    def input(self, name: str, shape: Sequence[int]) -> int:
        """Add a float input. A size of -1 is chosen when the file is run."""
        tensor = self._tensor("FLOAT32", [abs(size) for size in shape])
        self._graph.tensors[tensor].name = name
        self._graph.inputs.append(tensor)
        self._input_shapes[tensor] = shape
        return tensor

    def constant(self, values: ArrayLike, scales: ArrayLike | None = None) -> int:
        """Add floats or 32-bit integers, or 8-bit weights with one scale or one for each row."""
        array = np.asarray(values)
        if scales is None and array.dtype != np.float16:
            array = array.astype("<i4" if array.dtype.kind == "i" else "<f4", copy=False)
        tensor = self._tensor(array.dtype.name.upper(), array.shape, array.ravel().view(np.uint8))
        if scales is not None:
            self._graph.tensors[tensor].quantization = q = self._schema.QuantizationParametersT()
            q.scale = np.ravel(scales).astype(np.float32)
            q.zeroPoint = np.zeros(len(q.scale), np.int64)
        return tensor

    def text(self, content: bytes) -> int:
        header = struct.Struct("<3i")
        packed = header.pack(1, header.size, header.size + len(content)) + content
        return self._tensor("STRING", [1], np.frombuffer(packed, np.uint8))

    def op(self, name: str, *inputs: int, version: int = 1, kind: str = "", **options: Any) -> int:
        """Add an operation with the schema's `options`. Its type is `kind`, or its input's."""
        types = self._schema.TensorType
        result = self._tensor("FLOAT32", [1])
        tensors = self._graph.tensors
        tensors[result].type = getattr(types, kind) if kind else tensors[inputs[0]].type
        self._operator(name, version, inputs, [result], options)
        return result

    def op_with_results(self, name: str, count: int, *inputs: int, **options: Any) -> list[int]:
        results = [self._tensor("FLOAT32", [1]) for _ in range(count)]
        self._operator(name, 1, inputs, results, options)
        return results

    def custom(self, name: str, options: bytes, *inputs: int) -> int:
        result = self.op(name, *inputs)
        self._graph.operators[-1].customOptions = np.frombuffer(options, np.uint8)
        return result

    def product(self, rows: int, weights: int, bias: int) -> int:
        """Add rows @ weights.T + bias. With 8-bit weights, the rows are quantised at run time."""
        quantization = self._graph.tensors[weights].quantization
        if quantization is None:
            return self.op("FULLY_CONNECTED", rows, weights, bias)
        # Version 9 is the newest that Coqui STT 1.4 runs. A scale for each row came later.
        version = 9 if len(quantization.scale) == 1 else 12
        return self.op(
            "FULLY_CONNECTED", rows, weights, bias, version=version, asymmetricQuantizeInputs=True
        )

    def finish(
        self,
        outputs: Mapping[str, int],
        metadata: Mapping[str, bytes] | None = None,
        example_sizes: Sequence[int] = (1, 2),
    ) -> bytes:
        """Return the file. Each shape that depends on a size of -1 must differ in the examples."""
        for name, tensor in outputs.items():
            self._graph.tensors[tensor].name = name
        self._graph.outputs = list(outputs.values())
        self._model.metadata = []
        for name, content in (metadata or {}).items():
            entry = self._schema.MetadataT()
            entry.name, entry.buffer = name, self._buffer(np.frombuffer(content, np.uint8))
            self._model.metadata.append(entry)
        self._infer_shapes(example_sizes)
        return self._pack()

    def _infer_shapes(self, example_sizes: Sequence[int]) -> None:
        interpreter, found = interpreter_for(self._pack(), 1, xnnpack=False), []
        for example in example_sizes:
            for tensor, shape in self._input_shapes.items():
                interpreter.resize_tensor_input(tensor, [example if n < 0 else n for n in shape])
            interpreter.allocate_tensors()
            found.append({one["index"]: one["shape"] for one in interpreter.get_tensor_details()})
        for index, tensor in enumerate(self._graph.tensors):
            first, second = (shapes[index] for shapes in found)
            tensor.shape = first
            if (first != second).any():
                tensor.shapeSignature = np.where(first == second, first, -1).astype(np.int32)

    def _pack(self) -> bytes:
        # A builder that starts too small doubles, which takes gigabytes for a large model.
        size = sum(len(buffer.data) for buffer in self._model.buffers[1:])
        for tensor in self._graph.tensors:
            size += _MOST_BYTES_OF_A_TENSORS_RECORDS
            if rounded := tensor.quantization:
                size += rounded.scale.nbytes + rounded.zeroPoint.nbytes
        builder = require("flatbuffers", PACKAGE).Builder(size)
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(memoryview(builder.Bytes)[builder.Head() :])

    def _tensor(
        self, kind: str, shape: Sequence[int], data: NDArray[np.uint8] | None = None
    ) -> int:
        tensor, index = self._schema.TensorT(), len(self._graph.tensors)
        tensor.name, tensor.shape = f"t{index}", list(shape)
        tensor.type = getattr(self._schema.TensorType, kind)
        tensor.buffer = 0 if data is None else self._buffer(data)
        self._graph.tensors.append(tensor)
        return index

    def _buffer(self, data: NDArray[np.uint8]) -> int:
        self._model.buffers.append(self._schema.BufferT())
        self._model.buffers[-1].data = data
        return len(self._model.buffers) - 1

    def _operator(
        self,
        name: str,
        version: int,
        inputs: Sequence[int],
        results: Sequence[int],
        options: Mapping[str, Any],
    ) -> None:
        fb = self._schema
        if (name, version) not in self._codes:
            self._codes[name, version] = len(self._codes)
            code = fb.OperatorCodeT()
            code.version = version
            code.builtinCode = getattr(fb.BuiltinOperator, name, fb.BuiltinOperator.CUSTOM)
            code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_ONE_BYTE_CODE)
            code.customCode = name if code.builtinCode == fb.BuiltinOperator.CUSTOM else None
            self._model.operatorCodes.append(code)
        operator = fb.OperatorT()
        operator.opcodeIndex = self._codes[name, version]
        operator.inputs, operator.outputs = list(inputs), list(results)
        if name in _OPTIONS:
            table = f"{_OPTIONS[name]}Options"
            operator.builtinOptionsType = getattr(fb.BuiltinOptions, table)
            operator.builtinOptions = getattr(fb, f"{table}T")(**options)
        self._graph.operators.append(operator)
