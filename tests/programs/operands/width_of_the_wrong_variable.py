import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 8)
        self.last = nn.Linear(8, 1)

    def forward(self, x):
        hidden = self.first(x).relu()
        return self.last(x)  # error[shape-mismatch] not the 8 features


Net()(torch.rand(2, 4))
# suggest: return self.last(hidden)
