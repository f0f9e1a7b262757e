import torch


def last_loss(batches):
    for batch in batches:
        loss = batch.square().mean()
    return loss  # error[unset-variable] have not run


loss = last_loss(torch.ones(0, 4))
