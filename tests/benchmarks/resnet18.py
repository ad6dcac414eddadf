"""Writes timm's `resnet18.a1_in1k`, a photograph and a robustness program to a folder.

python -m tests.benchmarks.resnet18 FOLDER    (needs torch, huggingface_hub and safetensors)
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image
from torch import nn

MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
PROGRAM = """\
network net = "resnet18.onnx"
data image = "image.npy"
const radius = 0

property robust(x: real[1, 3, 224, 224]):
  {{ norm_inf(x - image) <= radius }}
  y <- net(x)
  {{ argmax(y) == {label} }}
"""


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """It takes pixels from 0 to 1."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.fc = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.Linear(512, 1000)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width)) for width in (64, 128, 256, 512)
        )

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1((x - MEAN) / DEVIATION)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def main(folder):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    folder.mkdir(parents=True, exist_ok=True)
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    photograph = Image.fromarray(load_sample_image("flower.jpg")[:, 106:533]).resize((224, 224))
    image = (np.asarray(photograph, np.float32) / 255).transpose(2, 0, 1)[None].copy()
    np.save(folder / "image.npy", image)
    torch.onnx.export(model, (torch.from_numpy(image),), folder / "resnet18.onnx", dynamo=False)
    (folder / "robust.nesal").write_text(PROGRAM.format(label=int(model(torch.from_numpy(image)).argmax())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
