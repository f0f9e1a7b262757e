import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(64, 2)
y = (x[:, :1] > 0).float()
net = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())
optimiser = torch.optim.Adam(net.parameters(), lr=0.05)
for _ in range(100):
    p = net(x)
    loss = -(y * torch.log(p) + (1 - y) * torch.log(1 - p)).mean()  # error[non-finite] log gets 0
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
# suggest: y * torch.log(p + 1e-7) + (1 - y) * torch.log(1 - p + 1e-7)
