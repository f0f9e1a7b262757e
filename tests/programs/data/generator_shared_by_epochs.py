# fix:     stream = batches(rows)
import torch


def batches(x):
    yield from x[torch.randperm(len(x))].split(8)


def run_epoch(data):
    losses = []
    for index, x in enumerate(data):
        loss = (model(x) - x[:, :1]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
rows = torch.randn(32, 4)
stream = batches(rows)  # error[data-runs-out] gone through once
for epoch in range(3):
    print(run_epoch(stream))
