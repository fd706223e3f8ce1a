"""An ONNX graph that is built one call at a time."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 20, 9  # the first to have regular expressions
DOUBLE, TEXT, WHOLE = TensorProto.DOUBLE, TensorProto.STRING, TensorProto.INT64
_ROWS = ["N"]


class Graph:
    """Values are known by their names. Any other operand becomes a constant."""

    def __init__(self, taken: list[str]) -> None:
        """No value of the graph's own gets one of the `taken` names."""
        self._stem = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, kind: int, meaning: str) -> str:
        self._inputs.setdefault(name, helper.make_tensor_value_info(name, kind, _ROWS, meaning))
        return name

    def output(self, name: str, value: str, kind: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, _ROWS))

    def constant(self, value: Any) -> str:
        name, array = f"{self._stem}constant_{len(self._constants)}", np.asarray(value)
        kind = {"U": object, "i": np.int64}.get(array.dtype.kind, array.dtype)
        self._constants.append(numpy_helper.from_array(array.astype(kind), name))
        return name

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = f"{self._stem}{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def model(self, version: str, facts: dict[str, str]) -> onnx.ModelProto:
        inputs = list(self._inputs.values())
        graph = helper.make_graph(self._nodes, "scorecard", inputs, self._outputs, self._constants)
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="evenveil",
            producer_version=version,
        )
        helper.set_model_props(model, facts)
        return model
