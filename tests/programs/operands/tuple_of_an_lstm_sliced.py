import torch


class Forecast(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(1, 4, batch_first=True)

    def forward(self, x):
        out = self.lstm(x)  # error[not-a-tensor] returns a tuple
        return out[:, -1]


Forecast()(torch.rand(2, 5, 1))
# suggest: out, _ = self.lstm(x)
