"""A YOLO that takes a frame and gives boxes, beside OpenCV, the original file and NumPy.

It also times a resize alone, beside the library that it is held to.
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

import remodeler as rm
from corpus.pictures import boxes_of, photographs, placement, resized
from corpus.real_models import fetch

LETTERBOX = {"fit": "pad", "fill": 114, "antialias": False}
CROP = {"fit": "crop", "shortest": 256, "filter": "bicubic"}
DETECTIONS = {
    "boxes": {"output": "output0", "axis": 1, "take": "0:4", "format": "cxcywh"},
    "scores": {"output": "output0", "axis": 1, "take": "4:"},
    "image": "images",
    "min_score": 0.25,
    "iou": 0.45,
}
# Next to no model, so that the preprocessing is all that is timed.
POOLING = """<ir_version: 8, opset_import: ["": 17]>
g (float[BATCH, 3, HEIGHT, WIDTH] images) => (float[BATCH, 3] means) {
    means = ReduceMean<axes = [2, 3], keepdims = 0>(images)
}"""


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def exported(model, folder, side, resize, **keys):
    image = {"layout": "nchw -> hwc", "dtype": "uint8", "color": "rgb -> bgr", "resize": resize}
    block = {
        "collapse_dims": ["BATCH"],
        "eval_symbols": {"HEIGHT": side, "WIDTH": side},
        "inputs": {"images": image | {"normalize": {"divide_by": 255}}},
    }
    (result,) = rm.export(model, {"model": block | keys}, to="onnx", output=folder, verify=False)
    return session(result.path)


def prepared(frame, side, resize):
    """Bytes are resized and moved before they become floats, and the rest is in place."""
    planes = resized(frame, (side, side), resize).transpose(2, 0, 1)[::-1]
    pixels = planes.astype(np.float32, order="C")
    pixels *= 1 / 255
    return pixels[None]


def report(name, peer, ours, theirs, rounds):
    best = [float("inf")] * 2
    for _ in range(rounds):
        for i, way in enumerate((ours, theirs)):
            start = time.process_time()
            way()
            best[i] = min(best[i], time.process_time() - start)
    print(f"{name}: {best[0] * 1000:.2f} ms a frame, {best[0] / best[1]:.2f}x {peer}")


def detector(frame, folder, name, **sizes):
    path, resize = fetch("yolov8"), LETTERBOX | sizes
    ours, theirs = exported(path, folder, 320, resize, detections=DETECTIONS), session(path)
    where = placement(frame.shape[:2], (320, 320), LETTERBOX)

    def by_hand():
        ((raw,),) = theirs.run(None, {"images": prepared(frame, 320, LETTERBOX)})
        return boxes_of(raw[:4].T, raw[4:].T, DETECTIONS, where)

    def whole():
        return ours.run(None, {"images": frame})

    assert whole()[3] == by_hand()[3]
    report(f"YOLOv8n, {name}", "OpenCV, the original file and NumPy", whole, by_hand, 100)


def resize_alone(frame, folder, side, resize, peer):
    folder.mkdir()
    onnx.save(onnx.parser.parse_model(POOLING), path := folder / "pooling.onnx")
    ours, theirs = exported(path, folder / "edited", side, resize), session(path)
    report(
        f"`{resize['fit']}` alone, to {side}x{side}",
        f"{peer} and NumPy",
        lambda: ours.run(None, {"images": frame}),
        lambda: theirs.run(None, {"images": prepared(frame, side, resize)}),
        100,
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    (photograph,) = photographs([(720, 1280)])
    with tempfile.TemporaryDirectory() as scratch:
        detector(photograph, Path(scratch, "any"), "any frame")
        detector(photograph, Path(scratch, "own"), "the camera's `sizes`", sizes=[720, 1280])
        resize_alone(photograph, Path(scratch, "pad"), 320, LETTERBOX, "OpenCV")
        resize_alone(photograph, Path(scratch, "crop"), 224, CROP, "Pillow")
