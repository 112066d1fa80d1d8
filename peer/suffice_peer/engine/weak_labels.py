"""What one row's cells say of its class, where that is more than a level of one column."""

import numpy as np

from suffice_common.arrays import Integers, Matrix
from suffice_common.cells import level_key
from suffice_common.queries import Bags
from suffice_common.residuals import confidence_weights, of_all_classes
from suffice_common.weightings import Candidates, Confidences
from suffice_peer.engine.chunks import Chunk


def bag_numbers(bags: Bags, chunk: Chunk) -> Integers:
    """Each row's bag. A row in none gets the number after the last."""
    count = len(bags.values)
    codes: Integers = np.zeros(count + chunk.rows, dtype=np.intp)  # the bags', then the rows'
    for name, values in zip(bags.columns, zip(*bags.values, strict=True), strict=True):
        keys = [level_key(value) for value in values]
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        own = np.concatenate([[places[key] for key in keys], chunk.cells(name).match(list(places))])
        codes = np.unique(codes * (len(places) + 1) + own + 1, return_inverse=True)[1]
    numbers = np.full(len(codes), count, dtype=np.uint16)
    numbers[codes[:count]] = np.arange(count)
    return numbers[codes[count:]]


def candidates(source: Candidates, chunk: Chunk) -> Matrix:
    """(rows, classes): 1 where the row's label lists the class."""
    index, levels = chunk.cells(source.name).levels()
    places = {level_key(name): place for place, name in enumerate(source.classes)}
    listed = np.zeros((len(levels), len(source.classes)))
    for row, level in zip(listed, levels, strict=True):
        keys = map(level_key, level.split(source.separator))
        row[[places[key] for key in keys if key in places] or slice(None)] = 1
    return listed[index]


def stand_ins(source: Confidences, chunk: Chunk) -> Matrix:
    """(rows, classes): how many rows of each class the row stands for."""
    columns = (chunk.cells(name).numbers for name in source.names)
    table = np.column_stack([np.full(chunk.rows, np.nan) if c is None else c for c in columns])
    usable = ((table >= 0) & (table <= 1)).all(axis=1, keepdims=True)
    confidences = of_all_classes(np.where(usable, table, 0))
    return confidence_weights(confidences, source.own, source.most) * usable
