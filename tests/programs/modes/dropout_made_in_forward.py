# fix: x = nn.functional.dropout(self.hidden(x), 0.3, training=self.training)
import torch
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(4, 8), nn.Linear(8, 1)

    def forward(self, x):
        x = nn.Dropout(0.3)(self.hidden(x))  # warning[dropout-always-on]
        return self.head(x)


x = torch.ones(2, 4)
print((Network().eval()(x) - x[:, :1]).abs().mean())
