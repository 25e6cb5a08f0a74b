"""InceptionV3's features, on which FID compares two sets of images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import interpolate

from unbend.training.backbone import create_network, get_input_statistics

# Not the TensorFlow weights of the original FID, so scores compare only with others from this network.
NETWORK = "inception_v3.tv_in1k"
BATCH_SIZE = 16


class Inception:
    """Maps N (H, W, 3) 8-bit RGB images of one size to (N, 2048) features."""

    def __init__(self, *, bf16: bool = False) -> None:
        network = create_network(NETWORK, pretrained=True).eval()
        self._size, self._statistics = network.pretrained_cfg["input_size"][1:], get_input_statistics(network)
        self._dtype = torch.bfloat16 if bf16 else torch.float32
        self._network = network.to(self._dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        features = []
        for batch in torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).split(BATCH_SIZE):
            levels = (batch / 255 - self._statistics["mean"]) / self._statistics["std"]
            features.append(self._network(interpolate(levels, self._size, mode="bilinear").to(self._dtype)))
        return torch.cat(features).float().numpy()
