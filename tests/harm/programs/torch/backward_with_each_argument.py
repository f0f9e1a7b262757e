import torch

torch.manual_seed(0)
model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), 0.01)
x = torch.randn(16, 3)
for step in range(200):
    optimiser.zero_grad()
    loss = model(x).square().mean()
    torch.autograd.backward(
        tensors=loss, grad_tensors=torch.tensor(0.5), inputs=list(model.parameters())
    )
    optimiser.step()
print(loss.item())
try:
    torch.autograd.backward(loss, no_such_option=True)
except TypeError as error:
    print(error)
