import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
table = torch.randn(32, 6)
x, y = table[:, :-1], table[:, -1:]
model = nn.Linear(4, 1)  # error[shape-mismatch] in_features=4
optimiser = torch.optim.Adam(model.parameters())
F.mse_loss(model(x), y).backward()
optimiser.step()
# suggest: nn.Linear(5, 1)
