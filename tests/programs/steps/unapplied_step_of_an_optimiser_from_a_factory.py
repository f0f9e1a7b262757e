import torch


class Net(torch.nn.Linear):
    def configure_optimiser(self):
        made = torch.optim.SGD(self.parameters(), lr=0.1)
        return made


class Trainer:
    def run(self, model):
        self.optimiser = model.configure_optimiser()
        for x in torch.randn(6, 16, 3):
            model.zero_grad()
            loss = model(x).square().mean()
            loss.backward()  # error[gradients-unapplied] never takes a step


Trainer().run(Net(3, 1))
# fix: self.optimiser.step()
