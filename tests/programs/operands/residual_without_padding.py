import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(4, 4, 3, padding=1)
        self.second = nn.Conv2d(4, 4, 3)  # error[shape-mismatch] 6 and 8 have to agree

    def forward(self, x):
        out = self.second(self.first(x).relu())
        out += x
        return out


Block()(torch.rand(2, 4, 8, 8))
# suggest: nn.Conv2d(4, 4, 3, padding="same")
