# fix:     model.train()
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
optimiser = torch.optim.Adam(model.parameters())
model.train()
for step in range(30):
    x = torch.randn(8, 4)
    loss = (model(x) - x[:, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 10 == 9:
        model.eval()  # warning[training-in-eval-mode] dropout off
        with torch.no_grad():
            print((model(x) - x[:, :1]).abs().mean())
