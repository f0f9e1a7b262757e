import torch


class Descent(torch.optim.Optimizer):
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                weight.data = weight.data - group["lr"] * weight.grad


torch.manual_seed(0)
model = torch.nn.Linear(8, 1).bfloat16()
optimiser = Descent(model.parameters(), {"lr": 0.05})
x = torch.randn(64, 8).bfloat16()
for step in range(60):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
