# suggest: head(states[:, -1])
import torch
from torch import nn

reader, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 2)
optimiser = torch.optim.Adam([*reader.parameters(), *head.parameters()])
data = torch.randn(40, 6, 3)
for _ in range(4):
    x = data[torch.randint(40, (6,))]
    states, _ = reader(x)
    loss = nn.functional.cross_entropy(head(states[-1]), (x[:, 0, 0] > 0).long())  # warning[batch-axis] one example
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
