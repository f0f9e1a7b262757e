import torch

encoder, decoder = torch.nn.Linear(4, 2), torch.nn.Linear(2, 4)
optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])
for x in torch.randn(6, 8, 4):
    code = encoder(x)
    spread = code.square().mean().detach()  # warning[detached-loss-term]
    loss = (decoder(code) - x).square().mean() + 0.5 * spread
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
# suggest: spread = code.square().mean()
