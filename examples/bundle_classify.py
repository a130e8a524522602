"""Classifies a picture from a mobile bundle alone: python bundle_classify.py BUNDLE PICTURE"""

import json
import math
import sys
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

folder, image = (
    Path(sys.argv[1]),
    cv2.imdecode(np.fromfile(sys.argv[2], np.uint8), cv2.IMREAD_COLOR),
)
bundle = json.loads((folder / "bundle.json").read_bytes())
(network,) = bundle["networks"]["classifier"]
side = network["input"]["shape"][1]

for _ in range(int(math.log2(min(image.shape[:2]) / side / 2))):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    image = cv2.resize(
        image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )
larger = side if image.shape[1] < 1.5 * side else 2 * side
image = cv2.resize(image, (larger, larger), interpolation=cv2.INTER_LINEAR_EXACT)
image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)

interpreter = Interpreter(model_content=(folder / network["file"]).read_bytes())
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], (image[None] ^ 128).view("i1"))
interpreter.invoke()
logits = interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel()
odds = np.exp(logits - logits.max())
print(bundle["classes"][odds.argmax()], f"{1 / odds.sum():.4f}")
