"""A model as an ONNX graph that takes raw columns."""

import json
import math
from importlib.metadata import version

import numpy as np
from onnx import TensorProto, helper

from suffice.exports.onnx_cells import read_dates, read_numbers, read_text
from suffice.exports.onnx_graph import OPSETS, Graph
from suffice.exports.slots import Slots
from suffice_common.arrays import Matrix
from suffice_common.errors import InvalidModel
from suffice_common.model import ModelFile, Term

OUTPUT = "probabilities"
IR_VERSION = 8  # what runtimes of opset 17 read


def to_onnx(model: ModelFile) -> bytes:
    """One (rows, 1) input for each column, and a (rows, classes) output."""
    if OUTPUT in model.columns:
        raise InvalidModel(f'a column has the output\'s name, "{OUTPUT}". Refit without it.')
    stem = "_"
    while any(name.startswith(stem) for name in model.columns):
        stem += "_"
    graph, inputs = Graph(stem), []
    logits = graph("Identity", np.array(model.intercept))
    for term in model.terms:
        slots = Slots.of(term.encoding)
        numeric = bool(slots.number_knots) and not (slots.texts or slots.days)
        kind = TensorProto.DOUBLE if numeric else TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(term.encoding.name, kind, ["rows", 1]))
        logits = graph("Add", logits, _logits(graph, term, slots, numeric))
    graph("Cast", graph("Softmax", logits, axis=1), to=TensorProto.FLOAT)
    graph.nodes[-1].output[0] = OUTPUT
    output = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["rows", len(model.classes)])
    used = {node.domain for node in graph.nodes}
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "suffice", inputs, [output], graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items() if each[0] in used],
        producer_name="suffice",
        producer_version=version("suffice"),
    )
    helper.set_model_props(proto, {"classes": json.dumps(model.classes)})
    return proto.SerializeToString()


def _logits(graph: Graph, term: Term, slots: Slots, numeric: bool) -> str:
    """(rows, classes). A cell in a spelling that cannot be read here gives NaN, not a guess."""
    cells = graph("Squeeze", term.encoding.name, [1])
    unreadable, on_knots, doubtful = slots.other + 1, None, None
    if numeric:
        finite = graph("Less", graph("Abs", cells), math.inf)
        slot = _match(graph, graph("Where", finite, -1, slots.missing), cells, slots.numbers)
        on_knots = cells
    else:
        slot, text = read_text(graph, cells, term.encoding)
        if slots.reads_numbers:
            numbers, written = read_numbers(graph, text)
            slot = _match(graph, slot, numbers, slots.numbers)
            if slots.number_knots:
                on_knots, doubtful = numbers, written
        if slots.reads_dates:
            days, written = read_dates(graph, text)
            slot = _match(graph, slot, graph("Floor", days), slots.days)
            if slots.day_knots:
                on_knots, doubtful = days, written
    weights = np.array([*term.weights, [math.nan] * len(term.weights[0])])
    free = graph("Less", slot, 0)
    rest = slots.unread if doubtful is None else graph("Where", doubtful, unreadable, slots.unread)
    of_level = graph("Gather", weights, graph("Where", free, rest, slot))
    if on_knots is None:
        return of_level
    between = graph("Unsqueeze", graph("And", free, graph("Equal", on_knots, on_knots)), [1])
    knots = term.encoding.knots
    return graph("Where", between, _interpolate(graph, on_knots, knots, weights), of_level)


def _match(graph: Graph, slot: str, values: str, levels: dict[float, int]) -> str:
    """`slot`, but where a value is one of the levels, that level's."""
    if not levels:
        return slot
    equal = graph("Equal", graph("Unsqueeze", values, [1]), np.array(list(levels), np.float64))
    marks = graph("MatMul", graph.double(equal), np.array(list(levels.values())) + 1.0)
    return graph("Max", slot, graph("Sub", graph.integer(marks), 1))


def _interpolate(graph: Graph, values: str, knots: tuple[float, ...], weights: Matrix) -> str:
    """The first knot's weights, plus each later rise as far as the value has climbed it."""
    first = np.array(knots[:1] + knots[:-1])  # a flat step first, for a column of one knot
    gaps = np.concatenate([[1.0], np.diff(knots)])
    climbed = graph("Div", graph("Sub", graph("Unsqueeze", values, [1]), first), gaps)
    rises = np.diff(weights[: len(knots)], axis=0, prepend=weights[:1])
    return graph("Add", graph("MatMul", graph("Clip", climbed, 0.0, 1.0), rises), weights[0])
