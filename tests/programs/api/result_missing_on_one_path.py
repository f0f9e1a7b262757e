import torch


def build(kind):
    if kind == "linear":
        return torch.nn.Linear(4, 1)


model = build("mlp")  # error[missing-result] returns None
print(model(torch.ones(2, 4)))
