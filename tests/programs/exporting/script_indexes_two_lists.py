import torch
from torch import nn


class Tower(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.depth = depth
        self.convs = nn.ModuleList(nn.Linear(4, 4) for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(4) for _ in range(depth))

    def forward(self, x):
        for i in range(self.depth):
            x = self.convs[i](x) / (i + 1)  # error[unscriptable] indexes a list of layers
            x = self.norms[i](x)
        return x


model = nn.Sequential(Tower(3), nn.Linear(4, 1))
model(torch.rand(2, 4))
torch.jit.script(model).save("tower.pt")
# suggest: for i, (conv, norm) in enumerate(zip(self.convs, self.norms)):
