import torch


class Tagger(torch.nn.Module):
    def __init__(self, words, width=8):
        super().__init__()
        self.table = torch.nn.Embedding(words, width)


WORDS = 20
torch.save(Tagger(WORDS, width=16).state_dict(), "tagger.pt")


def serve():
    tagger = Tagger(WORDS)  # error[checkpoint-mismatch] (20, 16) in the file, but (20, 8)
    tagger.load_state_dict(torch.load("tagger.pt"))


serve()
# suggest: tagger = Tagger(WORDS, width=16)
