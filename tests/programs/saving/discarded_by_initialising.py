import os

import torch


def init_weights(layer):
    if isinstance(layer, torch.nn.Linear):
        torch.nn.init.xavier_uniform_(layer.weight)


torch.save(torch.nn.Linear(2, 1).state_dict(), "start.pt")
net = torch.nn.Linear(2, 1)
if os.path.exists("start.pt"):
    net.load_state_dict(torch.load("start.pt"))
net.to("cpu")
net.apply(init_weights)  # warning[load-discarded] initialises net again
assert net.weight.shape == (1, 2)

other = torch.nn.Linear(2, 1)
if os.path.exists("start.pt"):
    own = other.state_dict()
    for key, value in torch.load("start.pt").items():
        own[key].copy_(value)
    other.load_state_dict(own)
else:
    other.apply(init_weights)
# suggest: net.apply(init_weights)
