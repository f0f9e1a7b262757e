from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Config:
    lr: float = 2.5  # error[divergence] the learning rate is 2.5


torch.manual_seed(0)
config, x = Config(), torch.randn(64, 3)
net = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 1))
optimiser = torch.optim.SGD(net.parameters(), config.lr)
for _ in range(60):
    optimiser.zero_grad()
    nn.functional.mse_loss(net(x), x[:, :1]).backward()
    optimiser.step()
# suggest: lr: float = 0.1
