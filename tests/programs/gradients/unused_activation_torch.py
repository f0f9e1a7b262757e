import torch
from torch import nn


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.squash = nn.Tanh()

    def forward(self, x):
        for stage in self.stages:
            out = stage(x)  # error[unused-result] 4 weights
        self.squash(out)  # warning[unused-result] self.squash
        return out


model = Tower()
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(6, 8, 4):
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()
# suggest: out = stage(out)
