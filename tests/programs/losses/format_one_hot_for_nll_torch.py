import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
x = torch.randn(32, 3)
y = F.one_hot(x.argmax(1))
model = nn.Sequential(nn.Linear(3, 3), nn.LogSoftmax(dim=1))
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
nn.NLLLoss()(model(x), y).backward()  # error[label-format] one-hot
optimiser.step()
# suggest: y.argmax(dim=1)
