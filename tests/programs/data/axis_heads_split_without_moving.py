# suggest: self.project(x).view(batch, time, 2, 4).permute(0, 2, 1, 3)
# suggest: mixed.permute(0, 2, 1, 3).reshape(batch, time, 8)
import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(3, 8)

    def forward(self, x):
        batch, time, _ = x.shape
        heads = self.project(x).view(batch, 2, time, 4)  # warning[scrambled-reshape]
        mixed = (heads @ heads.transpose(2, 3)).softmax(-1) @ heads
        return mixed.view(batch, time, 8)


model = Attention()
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(4, 5, 6, 3):
    optimiser.zero_grad()
    (model(x) - x[..., :1].expand(5, 6, 8)).square().mean().backward()
    optimiser.step()
