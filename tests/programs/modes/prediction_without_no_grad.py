# suggest: model.eval()
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 2))

    def forward(self, x):
        return self.body(x)

    def classify(self, x):
        return self(x).argmax(1)


model = Model()
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(8, 8, 4):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimiser.step()
print(model.classify(torch.randn(3, 4)))  # warning[inference-in-training-mode] dropout on
