import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1))
model[0].load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)})
optimiser = torch.optim.Adam(model[1].parameters())  # warning[unoptimised-weight] 2 weights
for x in torch.randn(6, 16, 4):
    optimiser.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimiser.step()
# suggest: Adam([*model[1].parameters(), *model[2].parameters()])
