"""Write the classifier's int8 copy with ONNX Runtime's quantiser: `python examples/quantise.py`."""

from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static

HERE = Path(__file__).parent


class TrainingImages(CalibrationDataReader):
    def __init__(self):
        self._batches = iter([{"input": np.load(HERE / "data" / "digits.npz")["x_train"]}])

    def get_next(self):
        return next(self._batches, None)


if __name__ == "__main__":
    networks = HERE / "networks"
    # Weights of seven bits keep the kernels of older x86 processors from saturating.
    quantize_static(networks / "classifier.onnx", networks / "quantised.onnx", TrainingImages(), reduce_range=True)
