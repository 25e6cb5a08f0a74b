"""ROP's content extrapolation network (section 3.2.2)."""

import torch
from torch import nn
from torch.nn.functional import batch_norm, interpolate, pixel_shuffle, softplus

GROUP_DILATIONS = (2, 4, 8, 16)
DRC_DILATIONS = (1, 2, 4)
# Colours, their expected error, and the amplitude of the detail that they omit.
OUTPUT_CHANNELS = (3, 1, 1)
MIN_CONTRAST = 0.02  # Limits the amplification of a flat image's noise.


class InstanceNorm(nn.InstanceNorm2d):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if features.is_cuda or not self.training:
            return super().forward(features)
        # Equivalent and several times faster: on a CPU only batch normalisation supports channels-last tensors.
        return torch.cat([batch_norm(sample, None, None, self.weight, self.bias, True) for sample in features.split(1)])


class ConvBlock(nn.Sequential):
    """Convolution, instance normalisation, activation."""

    def __init__(self, inputs: int, outputs: int, *, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
            InstanceNorm(outputs, affine=True),
            nn.LeakyReLU(0.1, inplace=True),
        )


class Residual(ConvBlock):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(channels, channels, dilation=dilation)
        nn.init.constant_(self[1].weight, 0.3)  # type: ignore[arg-type]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + super().forward(features)


class CoordConv(nn.Module):
    """A layer that also receives pixel coordinates. Adding the coordinates' term spares a copy of the features."""

    def __init__(self, layer: nn.Module, channels: int) -> None:
        super().__init__()
        # Checkpoints store the name `place`, which is the projection of the coordinates.
        self.layer, self.place = layer, nn.Conv2d(2, channels, 1, bias=False)
        nn.init.normal_(self.place.weight, std=0.05)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        ones = torch.ones_like(features[:1, :1], dtype=torch.float32)
        coordinates = [2 * (ones.cumsum(axis) - 0.5) / ones.sum(axis, keepdim=True) - 1 for axis in (2, 3)]
        return self.layer(features + self.place(torch.cat(coordinates, dim=1)))


class DecoderLevel(nn.Module):
    """One level of the decoder. With `drc` the skip is a dilated residual connection."""

    def __init__(self, inputs: int, outputs: int, drc: bool) -> None:
        super().__init__()
        self.narrow = CoordConv(ConvBlock(inputs, outputs), inputs)
        self.skip = nn.Sequential(*(Residual(outputs, dilation) for dilation in DRC_DILATIONS if drc))
        self.merge = CoordConv(Residual(outputs, 1), outputs)

    def forward(self, coarse: torch.Tensor, skip_features: torch.Tensor) -> torch.Tensor:
        return self.merge(
            interpolate(self.narrow(coarse), scale_factor=2.0, mode="bilinear") + self.skip(skip_features)
        )


class Generator(nn.Module):
    """Takes sketches (B, H, W, 5), with sides that are multiples of 8, and corrects their colours.

    Also predicts each colour's error and the amplitude of missing detail.
    """

    def __init__(self, width: int, groups: int, drc: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(8, width, 7, 2, 3), nn.LeakyReLU(0.1, inplace=True))
        self.second = nn.Sequential(ConvBlock(width, 2 * width, stride=2), Residual(2 * width, 1))
        self.third = nn.Sequential(ConvBlock(2 * width, 4 * width, stride=2), Residual(4 * width, 1))
        self.dilated = nn.Sequential(*(Residual(4 * width, rate) for rate in (*GROUP_DILATIONS, 1) * groups))
        self.to_second, self.to_first = DecoderLevel(4 * width, 2 * width, drc), DecoderLevel(2 * width, width, drc)
        last = nn.Conv2d(width, 4 * sum(OUTPUT_CHANNELS), 3, padding=1)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)  # type: ignore[arg-type]
        self.last = CoordConv(last, width)
        self.to(memory_format=torch.channels_last)

    def forward(self, sketches: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return colours (B, 3, H, W), their expected error and the detail (B, 1, H, W)."""
        colours, known, confidence = sketches.permute(0, 3, 1, 2).split([3, 1, 1], dim=1)
        # Instance normalisation discards contrast, so the input is divided by it and the output multiplied.
        centred = colours - colours.mean(dim=(2, 3), keepdim=True)
        contrast = centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + MIN_CONTRAST
        inputs = torch.cat([centred / contrast, 2 * colours - 1, 2 * known - 1, confidence], dim=1)
        first = self.first(inputs.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2))
        second = self.second(first)
        features = self.to_first(self.to_second(self.dilated(self.third(second)), second), first)
        residual, error, detail = pixel_shuffle(self.last(features), 2).float().split(list(OUTPUT_CHANNELS), dim=1)
        predicted = colours + (1 - known) * 0.5 * contrast * residual
        return predicted, 0.5 * contrast * softplus(error), 0.3 * contrast * softplus(detail)
