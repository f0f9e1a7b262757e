import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, head, x = nn.Linear(3, 4), nn.Linear(4, 1), torch.randn(16, 3)
optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()])
features = encoder(x).tanh()  # error[graph-reused] computed once
for _ in range(3):
    optimiser.zero_grad()
    F.mse_loss(head(features), x[:, :1]).backward()
    optimiser.step()
# suggest:     features = encoder(x).tanh()
