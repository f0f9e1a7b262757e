import torch
from torch import nn

torch.save(nn.ModuleDict({"body": nn.Linear(3, 4), "fc": nn.Linear(4, 2)}).state_dict(), "old.pt")
net = nn.ModuleDict({"body": nn.Linear(3, 4), "head": nn.Linear(4, 2)})
net.load_state_dict(torch.load("old.pt"), strict=False)  # warning[partial-restore] 2 of the 4 weights
# suggest: k.replace("fc.", "head.", 1)
