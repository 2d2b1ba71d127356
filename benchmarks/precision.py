"""Size, accuracy and speed of `--precision`, beside onnxruntime's default call on the same file.

Name the models to run: minilm (the default), resnet or smollm. The accuracy is that on calls which
neither side has seen, against the float32 file.
"""

import logging
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import remodeler as rm
from corpus import lossy_models
from corpus.lossy_models import WINDOW, float32_file, save_calls


def run(path, calls):
    """The first output of each call, and the median CPU time. A cache is fed back."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    cache = {i.name: np.zeros(i.shape, "f") for i in session.get_inputs() if i.name not in calls[0]}
    outputs, times = [], []
    for call in calls:
        began = time.process_time()
        first, *others = session.run(None, call | cache)
        times.append(time.process_time() - began)
        cache = dict(zip(cache, others, strict=True))
        outputs.append(first.ravel())
    return np.array(outputs, np.float64), np.median(times)


def size(path):
    """With the weights beside it."""
    return sum(each.stat().st_size for each in (path, *path.parent.glob("*.data")))


def compare(title, exact, files, calls):
    due, exact_time = run(exact, calls)
    for side, path in files.items():
        got, own_time = run(path, calls)
        cosines = (got * due).sum(1) / np.sqrt((got * got).sum(1) * (due * due).sum(1))
        top1 = np.mean(got.argmax(1) == due.argmax(1))
        print(
            f"| {title} | {side} | {size(path) / size(exact):.2f}x | {cosines.min():.6f} | "
            f"{top1:.1%} of {len(calls)} | {own_time / exact_time:.2f}x |",
            flush=True,
        )


def ours(source, folder, rules, **options):
    began = time.process_time()
    results = rm.export(source, {"model": rules}, to="onnx", output=folder, **options)
    wider = [len(r.verification.measurement.wider) for r in results if r.verification]
    seconds = time.process_time() - began
    print(f"{folder.name} took {seconds:.0f} s; wider layers: {wider}", file=sys.stderr)
    return results[0].path


def minilm(folder):
    source, calls = float32_file("minilm"), lossy_models.sentence_calls(264)
    data, theirs = save_calls(folder / "data", calls[:64]), folder / "theirs.onnx"
    for precision, cosine in (("float16", 0.999), ("int8", 0.99)):
        if precision == "float16":
            onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), theirs)
        else:
            quantization.quantize_dynamic(onnx.load(source), theirs)
        rules = {"outputs": {"sentence_embedding": {"accept": {"cosine": cosine}}}}
        path = ours(source, folder / precision, rules, data=data, precision=precision)
        compare(f"MiniLM, {precision}", source, {"ours": path, "default": theirs}, calls[64:])


class Calls(quantization.CalibrationDataReader):
    def __init__(self, calls):
        self._calls = iter(calls)

    def get_next(self):
        return next(self._calls, None)


def resnet(folder):
    source, theirs = float32_file("resnet"), folder / "theirs.onnx"
    calls = [{"pixel_values": crop} for crop in lossy_models.photo_crops(320)]
    quantization.quantize_static(onnx.load(source), theirs, Calls(calls[:60]))
    rules = {"outputs": {"logits": {"accept": {"top1": 0.95}}}}
    data = save_calls(folder / "data", calls[:120])
    path = ours(source, folder / "int8", rules, data=data, precision="int8")
    compare("ResNet-50, int8", source, {"ours": path, "default": theirs}, calls[120:])


def smollm(folder):
    source, variants, unseen = float32_file("smollm"), {}, {}
    for name, length, seen, count in (("prefill", 16, 40, 100), ("decode", 1, 100, 200)):
        data = save_calls(folder / name, lossy_models.token_calls(seen, length))
        variants[name] = {"eval_symbols": {"SEQ": length}, "data": data}
        unseen[name] = lossy_models.token_calls(count, length, start=seen * length)
    rules = {
        "collapse_dims": ["BATCH"],
        "eval_symbols": {"PAST": WINDOW},
        "states": {"past_*": "present_*"},
        "outputs": {
            "logits": {"select": {1: -1}, "accept": {"top1": 0.8}},
            "present_*": {"select": {2: "SEQ:"}, "accept": {"max_error": 100}},  # tokens judge it
        },
        "variants": variants,
    }
    ours(source, folder / "float32", rules, verify=False)
    ours(source, folder / "int4", rules, precision="int4")
    for name, calls in unseen.items():
        exact, theirs = folder / f"float32/model.{name}.onnx", folder / "theirs.onnx"
        quantizer = MatMulNBitsQuantizer(onnx.load(exact))
        quantizer.process()
        onnx.save(quantizer.model.model, theirs)
        files = {"ours": folder / f"int4/model.{name}.onnx", "default": theirs}
        compare(f"SmolLM2 {name}, int4", exact, files, calls)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| model | file | size | least cosine | same best place | time |")
    for name in sys.argv[1:] or ["minilm"]:
        with TemporaryDirectory() as folder:
            {"minilm": minilm, "resnet": resnet, "smollm": smollm}[name](Path(folder))
