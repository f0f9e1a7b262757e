import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
optimiser = torch.optim.SGD(model.parameters(), 0.1)
loader = torch.utils.data.DataLoader(torch.rand(9, 4), batch_size=4)  # error[shape-mismatch] batch of one
for x in loader:
    optimiser.zero_grad()
    (model(x) - 1).square().mean().backward()
    optimiser.step()
# suggest: batch_size=4, drop_last=True
