import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8)).requires_grad_(False)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(8, 1))

    def forward(self, x):
        return self.head(self.base(x))


model = Net()
model.base.eval()
optimiser = torch.optim.Adam(model.head.parameters())
for epoch in range(3):
    for x in torch.randn(4, 16, 4):
        optimiser.zero_grad()
        F.mse_loss(model(x), x[:, :1]).backward()
        optimiser.step()
    model.eval()  # warning[training-in-eval-mode]
    with torch.no_grad():
        print(F.mse_loss(model(x), x[:, :1]))
# fix:     model.train()
# fix:     model.base.eval()
