"""Train the example networks that need PyTorch: `python examples/train_torch.py`, after `train.py`."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent


def save(name, model, input_shape):
    path, sample = HERE / "networks" / f"{name}.onnx", torch.zeros(1, *input_shape)
    names = {"input_names": ["input"], "output_names": ["output"]}
    torch.onnx.export(model.eval(), (sample,), path, opset_version=17, dynamo=False, **names)


def fit(model, loss, steps, rate):
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()


def train_pendulum():
    """A controller that holds a pendulum upright, trained through 40 steps of the plant in pendulum.nesal."""
    torch.manual_seed(0)
    controller = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1), nn.Tanh())

    def loss():
        state, cost = torch.rand(128, 2) * 2 - 1, 0
        for _ in range(40):
            torque = controller(state)[:, 0]
            state = state + 0.05 * torch.stack([state[:, 1], 4 * torch.sin(state[:, 0]) + 8 * torque], dim=1)
            cost = cost + (state[:, 0] ** 2 + 0.1 * state[:, 1] ** 2 + 0.2 * torque**2).mean()
        return cost

    fit(controller, loss, 200, 0.03)
    save("pendulum", controller, [2])


class Transformer(nn.Module):
    """One encoder block that reads a digit as four tokens of two rows each."""

    def __init__(self, width=12):
        super().__init__()
        self.embed, self.position = nn.Linear(16, width), nn.Parameter(torch.randn(4, width) / 2)
        self.block = nn.TransformerEncoderLayer(width, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True)
        self.head = nn.Linear(4 * width, 10)

    def forward(self, images):
        return self.head(self.block(self.embed(images.reshape(-1, 4, 16)) + self.position).flatten(1))


def train_transformer():
    torch.manual_seed(0)
    data = np.load(HERE / "data" / "digits.npz")
    images, labels, model = torch.tensor(data["x_train"]), torch.tensor(data["y_train"]), Transformer()

    def loss():
        batch = torch.randint(len(images), [128])
        noisy = images[batch] + 0.15 * torch.randn(128, 8, 8)
        return nn.functional.cross_entropy(model(noisy), labels[batch])

    fit(model, loss, 500, 0.01)
    torch.backends.mha.set_fastpath_enabled(False)  # The fused kernel has no ONNX form.
    save("transformer", model, [8, 8])


if __name__ == "__main__":
    train_pendulum()
    train_transformer()
