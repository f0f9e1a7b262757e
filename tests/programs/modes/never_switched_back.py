# fix:     net.train()
import torch
from torch import nn


def train_epoch(net, optimiser):
    for x in torch.randn(5, 8, 4):
        optimiser.zero_grad()
        (net(x) - x[:, :1]).square().mean().backward()
        optimiser.step()


def validate(net):
    net.eval()  # warning[training-in-eval-mode] batch statistics off
    x = torch.randn(8, 4)
    return (net(x) - x[:, :1]).square().mean().item()


model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))
optimiser = torch.optim.Adam(model.parameters())
for epoch in range(3):
    train_epoch(model, optimiser)
    print(validate(model))
