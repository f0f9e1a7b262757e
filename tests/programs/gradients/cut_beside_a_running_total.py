import torch

model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0.0
for x in torch.randn(6, 16, 3):
    optimiser.zero_grad()
    loss = model(x).square().mean().item()  # error[gradient-cut]
    loss = loss / 2
    total += loss.item() if torch.is_tensor(loss) else loss
    loss.backward()
    optimiser.step()
print(total)
# fix: total += loss.item() if
