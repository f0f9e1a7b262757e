import torch
from torch import nn


def trunk():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 4))


torch.save(trunk().state_dict(), "trunk.pt")
classifier = nn.ModuleDict({"trunk": trunk(), "head": nn.Linear(4, 2)})
classifier.load_state_dict(torch.load("trunk.pt"), strict=False)  # error[key-prefix] "trunk."
# suggest: classifier.trunk.load_state_dict(
