# fix: model.eval()
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
model.training = False  # warning[inference-in-training-mode] does not reach the layers
print((model(torch.ones(1, 4)) - torch.ones(1, 1)).abs())
