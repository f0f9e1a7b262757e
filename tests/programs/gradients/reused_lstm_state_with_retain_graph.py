import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(1, 4), nn.Linear(4, 1)

    def forward(self, x, hidden):
        steps, hidden = self.lstm(x, hidden)
        return self.out(steps), hidden


model, memory = Model(), None
optimiser = torch.optim.Adam(model.parameters())
for chunk in torch.randn(4, 5, 2, 1):
    guess, memory = model(chunk, memory)  # error[graph-reused] memory carries
    optimiser.zero_grad()
    F.mse_loss(guess, chunk).backward(retain_graph=True)
    optimiser.step()
# suggest: memory = tuple(part.detach() for part in memory)
# suggest: .backward()
