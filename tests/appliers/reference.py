"""What a registry means for values, written from the manual. It knows nothing of plans or steps."""

import re

import numpy as np

from corpus.pictures import boxes_of, placement, resized
from remodeler.dims import evaluate, parse_dim, symbols_of

FRAME = "FRAME_HEIGHT", "FRAME_WIDTH"


def real_shape(tensor, sizes):
    return [2 if dim is None else evaluate(dim, sizes) for dim in tensor.shape]


def keys_of(blocks, name):
    merged = {}
    for pattern, block in blocks.items():
        if "*" in pattern and re.fullmatch(
            re.escape(pattern).replace(r"\*", ".*"), name, re.DOTALL
        ):
            merged |= block
    return merged | blocks.get(name, {})


def letters_of(keys, rank):
    left, arrow, right = keys.get("layout", "defghi"[:rank]).partition("->")
    return left.strip(), right.strip() if arrow else left


def postprocessed(x, name, given, mask):
    match name:
        case "scale" | "offset":
            return x * given if name == "scale" else x + given
        case "clip" | "round":
            return x.clip(*given) if name == "clip" else x.round()
        case "top_k":
            return -np.sort(-x)[..., :given]
        case "mean":
            weights = (mask != 0).reshape(mask.shape + (1,) * (x.ndim - mask.ndim)) + 0 * x
            return (x * weights).sum(given, keepdims=True) / weights.sum(given, keepdims=True).clip(
                1
            )
    shifted = x - x.max(given, keepdims=True)
    log_softmax = shifted - np.logaddexp.reduce(shifted, given, keepdims=True)
    return {
        "softmax": np.exp(log_softmax),
        "log_softmax": log_softmax,
        "sigmoid": np.exp(-np.logaddexp(0, -x)),
        "l2_normalize": x / np.sqrt((x * x).sum(given, keepdims=True)).clip(1e-12),
        "argmax": x.argmax(given, keepdims=True),
    }[name]


class Reference:
    def __init__(self, raw, block, final_sizes):
        self.raw, self.block = raw, block
        self.target = {s: t for t, ss in block.get("renamed_symbols", {}).items() for s in ss}
        self.keys = {t.name: keys_of(block["inputs"], t.name) for t in raw.inputs}
        blocks = [block, *self.keys.values()]
        self.collapsed = {self.own(n) for b in blocks for n in b.get("collapse_dims", ())}
        pins = {self.own(n): size for b in blocks for n, size in b.get("eval_symbols", {}).items()}
        known = pins | dict.fromkeys(self.collapsed, 1) | final_sizes
        self.sizes = known | {name: known[self.own(name)] for name in raw.input_symbols}

    def own(self, name):
        return self.target.get(name, name)

    def inputs(self, boundary):
        fills = {"constant", "bind_scalar_to_dim_size"}
        names = dict.fromkeys([*self.block.get("inputs_order", ()), *self.keys])
        staying = [name for name in names if not fills & self.keys[name].keys()]
        given, self.taken, self.frames = dict(zip(staying, boundary, strict=True)), {}, {}
        for tensor in self.raw.inputs:
            keys, shape = self.keys[tensor.name], real_shape(tensor, self.sizes)
            if "bind_scalar_to_dim_size" in keys:
                x = np.full(shape, self.sizes[keys["bind_scalar_to_dim_size"].split(".")[-1]])
            elif "constant" in keys:
                x = np.broadcast_to(keys["constant"], shape)
            else:
                x = self.passed(tensor, keys, shape, given[tensor.name])
            self.taken[tensor.name] = np.array(x).astype(tensor.dtype)
            yield self.taken[tensor.name]

    def passed(self, tensor, keys, shape, x):
        left, right = letters_of(keys, len(shape))
        order = [left.index(c) for c in right if c != "1"]
        order += [axis for axis in range(len(shape)) if axis not in order]
        if resize := keys.get("resize"):
            sides = left.index("h"), left.index("w")
            own, shape = [shape[axis] for axis in sides], list(shape)
            for axis, dim in zip(sides, resize.get("sizes", FRAME), strict=True):
                shape[axis] = self.sizes.get(dim, dim)
            self.frames[tensor.name] = placement([shape[axis] for axis in sides], own, resize)
        x = x.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).astype(int))
        if resize:
            planes = np.moveaxis(x, sides, (0, 1))
            x = np.moveaxis(resized(planes, own, resize, in_floats=True), (0, 1), sides)
            if "int" in tensor.dtype:
                x = x.round().clip(np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
        threes = [a for a, dim in enumerate(tensor.shape) if dim == 3]
        channel = left.index("c") if "c" in left else threes[0] if threes else 0
        if "->" in keys.get("color", ""):
            x = np.flip(x, channel)
        if keys.get("normalize"):
            along = [-1 if axis == channel else 1 for axis in range(len(shape))]
            parts = {"divide_by": 1, "mean": 0, "std": 1} | keys["normalize"]
            divide_by, mean, std = (np.reshape(part, along) for part in parts.values())
            x = (x.astype(float) / divide_by - mean) / std
        return x

    def outputs(self, results):
        """Before the last cast."""
        by_name = {t.name: (t, y) for t, y in zip(self.raw.outputs, results, strict=True)}
        listed = self.block.get("outputs_keep", ["*"])
        for name in dict.fromkeys(n for e in listed for n in (by_name if e == "*" else [e])):
            keys = keys_of(self.block["outputs"], name)
            if (how := self.block.get("detections")) and name == how["boxes"]["output"]:
                yield from self.detections(how, *by_name[name])
                continue
            yield self.output(*by_name[name], keys)
            if "top_k" in str(keys.get("postprocess")):
                yield self.output(*by_name[name], keys, as_indices=True)

    def detections(self, how, tensor, y):
        def taken(part, y):
            return y[slice(*(int(end) if end else None for end in part["take"].split(":")))].T

        rows = []
        for row in y.reshape(-1, *y.shape[-2:]).astype(float):
            scores = {
                "sigmoid": 1 / (1 + np.exp(-row)),
                "softmax": np.exp(row) / np.exp(row).sum(0),
            }.get(how["scores"].get("activation"), row)
            scores = taken(
                how["scores"], scores * (scores[4] if "objectness" in how["scores"] else 1)
            )
            rows.append(
                boxes_of(taken(how["boxes"], row), scores, how, self.frames.get(how.get("image")))
            )
        has_batch = y.ndim == 3 and not self.batch_axes(tensor, y)
        limit = how.get("limit", 100)
        for part, shape in enumerate([(limit, 4), (limit,), (limit,), ()]):
            results = np.array([row[part] for row in rows]).reshape(len(rows), *shape)
            yield results if has_batch else results[0]

    def output(self, tensor, y, keys, as_indices=False):
        """Every axis stays, with size 1, until the last line."""
        rank, gone = y.ndim, set()
        for axis, choice in keys.get("select", {}).items():
            ends = [
                evaluate(parse_dim(e), self.sizes) if e else None for e in str(choice).split(":")
            ]
            places = np.arange(y.shape[int(axis)])[slice(*ends) if len(ends) > 1 else ends]
            y = y.take(places, int(axis))
            gone |= {int(axis) % rank} if len(ends) == 1 else set()
        entries = keys.get("postprocess", [])
        for entry in entries if isinstance(entries, list) else [entries]:
            name, given = next(iter(entry.items())) if isinstance(entry, dict) else (entry, -1)
            if name == "top_k" and as_indices:
                y = np.argsort(-y.astype(float))[..., :given]
                break
            mask = self.taken[entry["mask"]] if "mask" in entry else np.ones(())
            y = postprocessed(y.astype(float), name, given, mask)
            gone |= {given % rank} if name in ("argmax", "mean") else set()
        if "->" in keys.get("color", ""):
            y = np.flip(y, letters_of(keys, rank)[0].index("c"))
        gone |= {axis % rank for axis in keys.get("collapse_dims", self.batch_axes(tensor, y))}
        left, right = letters_of(keys, rank)
        right = [c for c in right if c == "1" or left.index(c) not in gone]
        order = [left.index(c) for c in right if c != "1"]
        shape = [1 if c == "1" else y.shape[left.index(c)] for c in right]
        return y.transpose(order + [a for a in range(rank) if a not in order]).reshape(shape)

    def batch_axes(self, tensor, y):
        names = [*self.raw.input_symbols, *self.target.values()]
        batches = {self.own(n) for n in names if n.endswith("BATCH")} & self.collapsed
        used = [set(map(self.own, symbols_of(dim))) for dim in tensor.shape]
        ones = [size == 1 for size in real_shape(tensor, self.sizes)]
        return [
            i for i, each in enumerate(used) if each and each <= batches and ones[i] and y.shape[i]
        ]
