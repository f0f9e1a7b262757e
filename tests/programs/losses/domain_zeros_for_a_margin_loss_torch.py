import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(4, 3)
optimiser = torch.optim.Adam(net.parameters())
first, second, same = torch.randn(16, 4), torch.randn(16, 4), torch.arange(16) % 2
loss = nn.CosineEmbeddingLoss()(net(first), net(second), same)  # error[label-domain] -1 and 1
loss.backward()
optimiser.step()
# suggest: 2 * same - 1
