"""Any timm network as a feature map extractor."""

from typing import Any

import timm
import torch
from torch.nn.functional import interpolate

from unbend.errors import UnbendError


def create_network(name: str, **options: Any) -> Any:
    """Create timm's model `name` without its classifier. `options` go to `timm.create_model`."""
    try:
        return timm.create_model(name, num_classes=0, **options)
    except Exception as error:  # timm and the model hub's client share no narrower class
        raise UnbendError(f"backbone '{name}' cannot be loaded: {str(error).strip().splitlines()[0]}") from error


def get_input_statistics(network: Any) -> dict[str, torch.Tensor]:
    """Return the `mean` and `std` by which a network's RGB input in 0..1 is normalised."""
    return {name: torch.tensor(network.pretrained_cfg[name])[:, None, None] for name in ("mean", "std")}


class Backbone(torch.nn.Module):
    """Takes RGB in 0..255. `depth` keeps a transformer's first blocks only, and `frozen` of them do not train."""

    mean: torch.Tensor
    std: torch.Tensor
    network: Any

    def __init__(
        self, name: str, pretrained: bool = True, depth: int = 0, frozen: int = 0, drop_path: float = 0.0
    ) -> None:
        super().__init__()
        self.is_transformer = name.startswith(("vit_", "deit"))
        if (depth or frozen) and not self.is_transformer:
            raise UnbendError(f"'depth' and 'frozen' are for ViT and DeiT backbones, not for {name}")
        # Features alone: classifier layers, such as VGG's 120 million weights, are left out.
        options = {"dynamic_img_size": True} if self.is_transformer else {"features_only": True, "out_indices": (-1,)}
        regularization = {"drop_path_rate": drop_path} if drop_path else {}
        self.network = create_network(name, pretrained=pretrained, **options, **regularization)
        pretrained_config = self.network.pretrained_cfg
        for statistic, values in get_input_statistics(self.network).items():
            self.register_buffer(statistic, 255 * values, persistent=False)
        last_level = self.network.feature_info[-1]
        self.channels: int = last_level["num_chs"]
        self.stride_px: int = last_level["reduction"]
        self.fixed_input_size = (
            pretrained_config["input_size"][1:] if pretrained_config.get("fixed_input_size") else None
        )
        if self.is_transformer:
            self.network.blocks = self.network.blocks[: depth or None]
            # Only the classifier uses these, and several processes cannot train weights that get no gradient.
            self.network.fc_norm = self.network.attn_pool = None
            if frozen:
                self.network.requires_grad_(False)
                self.network.blocks[frozen:].requires_grad_(True)
                self.network.norm.requires_grad_(True)
        else:
            self.network.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Map (B, H, W, 3) images to (B, rows, columns, channels) features."""
        grid = images.shape[1] // self.stride_px, images.shape[2] // self.stride_px
        images = (images.permute(0, 3, 1, 2) - self.mean) / self.std
        if self.is_transformer:
            return self.network.forward_features(images)[:, self.network.num_prefix_tokens :].unflatten(1, grid)
        if self.fixed_input_size:
            images = interpolate(images, self.fixed_input_size, mode="bilinear")
        (features,) = self.network(images)
        if getattr(self.network, "output_fmt", "NCHW") == "NHWC":
            features = features.permute(0, 3, 1, 2)
        # Networks of one input size, and those that do not pad, give another grid than their stride says.
        return interpolate(features, grid, mode="nearest-exact").permute(0, 2, 3, 1)
