# suggest: state.permute(1, 0, 2).reshape(len(x), -1)
import torch
from torch import nn

reader, head = nn.GRU(3, 4, batch_first=True, bidirectional=True), nn.Linear(8, 1)
optimiser = torch.optim.Adam([*reader.parameters(), *head.parameters()])
for x in torch.randn(4, 10, 6, 3):
    _, state = reader(x)
    loss = (head(state.view(len(x), -1)) - x[:, 0, :1]).square().mean()  # warning[scrambled-reshape] (2, 10, 4)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
