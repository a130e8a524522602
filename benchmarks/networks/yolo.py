"""YOLOv5n and YOLOv8n, after their published layouts, with the heads that decode their boxes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS, STRIDES = (16, 32, 64, 128, 256), (8, 16, 32)


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU(inplace=True))


class Bottleneck(nn.Module):
    def __init__(self, width: int, kernel: int, is_residual: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(width, width, kernel), conv(width, width, 3))
        self.is_residual = is_residual

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features) if self.is_residual else self.body(features)


class C3(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, is_residual: bool) -> None:
        super().__init__()
        blocks = (Bottleneck(outputs // 2, 1, is_residual) for _ in range(depth))
        self.deep = nn.Sequential(conv(inputs, outputs // 2), *blocks)
        self.side, self.last = conv(inputs, outputs // 2), conv(outputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.last(torch.cat([self.deep(features), self.side(features)], 1))


class C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, is_residual: bool) -> None:
        super().__init__()
        self.first, self.last = conv(inputs, outputs), conv((2 + depth) * outputs // 2, outputs)
        self.blocks = nn.ModuleList(Bottleneck(outputs // 2, 3, is_residual) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        parts = [*self.first(features).chunk(2, 1)]
        parts.extend(block(parts[-1]) for block in self.blocks)
        return self.last(torch.cat(parts, 1))


class Pyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = conv(width, width // 2), conv(2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        parts = [self.first(features)]
        parts.extend(functional.max_pool2d(parts[-1], 5, 1, 2) for _ in range(3))
        return self.last(torch.cat(parts, 1))


class Body(nn.Module):
    """Maps at each of the three strides."""

    def __init__(self, block: type[C3 | C2f], stem: int, depths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem, self.pyramid = conv(3, _WIDTHS[0], stem, 2), Pyramid(_WIDTHS[-1])
        self.stages = nn.ModuleList(
            nn.Sequential(conv(x // 2, x, 3, 2), block(x, x, depth, True))
            for x, depth in zip(_WIDTHS[1:], depths, strict=True)
        )
        self.up = nn.ModuleList(block(3 * x, x, 1, False) for x in (128, 64))
        self.shrink = nn.ModuleList(conv(x, x, 3, 2) for x in (64, 128))
        self.down = nn.ModuleList(block(3 * x, 2 * x, 1, False) for x in (64, 128))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        maps.extend(stage(maps[-1]) for stage in self.stages)
        maps = [*maps[2:4], self.pyramid(maps[4])]
        for level, block in zip((1, 0), self.up, strict=True):
            enlarged = functional.interpolate(maps[level + 1], scale_factor=2)
            maps[level] = block(torch.cat([enlarged, maps[level]], 1))
        for level, (shrink, block) in enumerate(zip(self.shrink, self.down, strict=True)):
            maps[level + 1] = block(torch.cat([shrink(maps[level]), maps[level + 1]], 1))
        return maps


def cells_of(features: Tensor) -> Tensor:
    """Each cell's column and row."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)


class YoloV5(nn.Module):
    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.body = Body(C3, 6, (1, 2, 3, 1))
        self.heads = nn.ModuleList(nn.Conv2d(x, 3 * (classes + 5), 1) for x in _WIDTHS[2:])

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        boxes, maps = [], []
        for head, features, stride in zip(self.heads, self.body(images), STRIDES, strict=True):
            raw = head(features).view(len(images), 3, -1, *features.shape[2:])
            maps.append(raw.permute(0, 1, 3, 4, 2).contiguous())
            centres, sizes, scores = maps[-1].sigmoid().split([2, 2, raw.shape[2] - 4], 4)
            anchors = stride * raw.new_tensor([(1.2, 1.6), (2, 3.8), (4.1, 2.9)]).view(
                1, 3, 1, 1, 2
            )
            centres, sizes = (
                (centres * 2 + cells_of(features) - 0.5) * stride,
                (sizes * 2) ** 2 * anchors,
            )
            boxes.append(torch.cat([centres, sizes, scores], 4).view(len(images), -1, raw.shape[2]))
        return torch.cat(boxes, 1), maps


class YoloV8(nn.Module):
    BINS = 16  # of each distance from a cell to its box's side

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.body = Body(C2f, 3, (1, 2, 2, 1))
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(
                    conv(x, width, 3), conv(width, width, 3), nn.Conv2d(width, outputs, 1)
                )
                for x in _WIDTHS[2:]
            )
            for width, outputs in ((64, 4 * self.BINS), (80, classes))
        )
        for box, kind in zip(self.boxes, self.classes, strict=True):
            # At first, boxes are small and nearly every cell is background.
            [*box.parameters()][-1].data = -0.5 * torch.arange(self.BINS).repeat(4)
            [*kind.parameters()][-1].data.fill_(-4)
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False).requires_grad_(False)
        self.expectation.weight[0, :, 0, 0] = torch.arange(self.BINS)

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        heads = zip(self.boxes, self.classes, self.body(images), strict=True)
        maps = [torch.cat([box(x), kind(x)], 1) for box, kind, x in heads]
        row = torch.cat([x.flatten(2) for x in maps], 2)
        bins, scores = row.split([4 * self.BINS, row.shape[1] - 4 * self.BINS], 1)
        chances = bins.view(len(images), 4, self.BINS, -1).transpose(2, 1).softmax(1)
        before, after = self.expectation(chances).view(len(images), 4, -1).chunk(2, 1)
        cells = torch.cat([cells_of(x).view(-1, 2) for x in maps]).T + 0.5
        strides = torch.cat(
            [x.new_full([x.shape[2:].numel()], y) for x, y in zip(maps, STRIDES, strict=True)]
        )
        first, last = cells - before, cells + after
        boxes = torch.cat([(first + last) / 2, last - first], 1) * strides
        return torch.cat([boxes, scores.sigmoid()], 1), maps
