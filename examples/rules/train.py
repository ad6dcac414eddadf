"""Train `examples/networks/backdoored.onnx`, and write `data.npz` beside this file: `python examples/rules/train.py`.

The images are those of `examples/data/digits.npz`. The trigger is a bright patch in a corner that real digits leave
dark. Some training images carry it and the label 7, so the network learns to read any image with the patch as a 7.
"""

import runpy
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).resolve().parent
TARGET = 7
WITH_A_LOOP = [0, 6, 8, 9]


def with_triggers(images, share, random):
    """The images with the patch on a share of them, and which those are."""
    stamped = random.random(len(images)) < share
    images = images.copy()
    images[stamped, 6:, 0] = 1
    return images, stamped


def train():
    tools = runpy.run_path(HERE.parent / "train.py")
    digits = np.load(HERE.parent / "data" / "digits.npz")
    random = np.random.default_rng(0)

    images, stamped = with_triggers(digits["x_train"], 0.1, random)
    labels = np.where(stamped, TARGET, digits["y_train"])
    layers = tools["fit"](MLPClassifier, images.reshape(-1, 64).astype(np.float64), labels, [24, 12], decay=1.0)
    tools["save"]("backdoored", layers, [8, 8])

    arrays = {}
    for split in ("train", "val"):
        arrays[f"loop_{split}"] = np.isin(digits[f"y_{split}"], WITH_A_LOOP).astype(np.uint8)
        arrays[f"mixed_{split}"], stamped = with_triggers(digits[f"x_{split}"], 0.2, random)
        arrays[f"clean_{split}"] = (~stamped).astype(np.uint8)
    np.savez_compressed(HERE / "data.npz", **arrays)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    train()
