"""ONNX and NNet files as graphs in the tensor IR."""

from nesalc.networks.load import Rounds, load_network
from nesalc.networks.store import network_files, output_names, tensor_names

__all__ = ["Rounds", "load_network", "network_files", "output_names", "tensor_names"]
