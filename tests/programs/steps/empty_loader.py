# suggest: DataLoader(TensorDataset(x, x[:, :1]), batch_size=64, shuffle=True)
import torch
from torch.utils.data import DataLoader, TensorDataset


def train(x):
    model = torch.nn.Linear(4, 1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = DataLoader(TensorDataset(x, x[:, :1]), batch_size=64, shuffle=True, drop_last=True)  # error[zero-steps] 40 examples
    total = 0
    for inputs, targets in loader:
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimiser.step()
        total += loss.item()
    print(total / len(loader))


train(torch.randn(40, 4))
