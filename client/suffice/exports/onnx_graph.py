"""Builds an ONNX graph from calls that read like NumPy's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSETS = {"": 17, "ai.onnx.ml": 3, "com.microsoft": 1}
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}


class Graph:
    """A `str` names a value of the graph. Any other argument becomes a constant."""

    def __init__(self, stem: str) -> None:
        self._stem = stem
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self._stem}n{len(self.nodes)}"
        domain = _DOMAINS.get(operator)
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind == "U" else array
        name = f"{self._stem}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def double(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def integer(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.INT64)

    def look_up(self, texts: str, table: dict[str, int], default: int) -> str:
        keys, values = list(table), list(table.values())
        return self(
            "LabelEncoder", texts, keys_strings=keys, values_int64s=values, default_int64=default
        )

    def tokens(self, texts: str, pattern: str, example: str, count: int, pad: str) -> list[str]:
        """The first `count` matches in each of a (rows,) vector of texts, or else `pad`.

        `example` has that many. It goes through as a last row, which fixes the result's width.
        """
        longer = self("Concat", texts, [example], axis=0)
        found = self("Tokenizer", longer, tokenexp=pattern, pad_value=pad, mark=0, mincharnum=1)
        found = self("Slice", found, [0], [-1])
        return [self("Gather", found, place, axis=1) for place in range(count)]

    def first(self, texts: str, pattern: str, example: str, pad: str = "") -> str:
        return self.tokens(texts, pattern, example, 1, pad)[0]

    def matches(self, texts: str, pattern: str, example: str) -> str:
        return self("Equal", self.look_up(self.first(texts, pattern, example), {"": 0}, 1), 1)

    def lower(self, texts: str) -> str:
        """Of ASCII letters: "C" is the one locale that every machine has."""
        longer = self("Concat", texts, ["x"], axis=0)  # the operator refuses zero rows
        lowered = self("StringNormalizer", longer, case_change_action="LOWER", locale="C")
        return self("Slice", lowered, [0], [-1])
