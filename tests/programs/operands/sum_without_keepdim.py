import torch


def shares(counts):
    totals = counts.sum(dim=1)  # error[shape-mismatch] dropped an axis
    return counts / totals


shares(torch.rand(5, 3))
# suggest: counts.sum(dim=1, keepdim=True)
