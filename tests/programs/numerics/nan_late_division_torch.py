import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(4, 1)
optimiser = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(1, 211):
    x = torch.randn(16, 4)
    known = (torch.rand(16, 1) < (0 if step == 200 else 0.9)).float()
    errors = (net(x) - x[:, :1]).square() * known
    spread = (1 + errors.sum()).log()
    loss = errors.sum() / known.sum()  # error[non-finite] from step 200
    optimiser.zero_grad()
    (loss + 0.1 * spread).backward()
    optimiser.step()
# suggest: (known.sum() + 1e-8)
