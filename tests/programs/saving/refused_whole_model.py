import torch


class Net(torch.nn.Sequential):
    def __init__(self, width):
        super().__init__(torch.nn.Linear(2, width), torch.nn.Linear(width, 1))


net = Net(4).eval()
torch.save(net, "net.pt")  # error[refused-on-load] a whole Net
served = torch.load("net.pt")
assert torch.equal(served(torch.ones(2)), net(torch.ones(2)))
# suggest: served.load_state_dict(torch.load("net.pt"))
