"""A served model averages over the words of a request, and one request is only padding."""

import torch
from torch import nn

torch.manual_seed(0)
requests = torch.randint(1, 30, (8, 4, 6))
requests[:, :, 4:] = 0
requests[5, 2] = 0


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(30, 8, padding_idx=0)
        self.head = nn.Linear(8, 3)

    def forward(self, tokens):
        length = (tokens != 0).sum(dim=1, keepdim=True)
        mean = self.words(tokens).sum(dim=1) / length  # origin: step 5 forward
        return self.head(mean).softmax(dim=-1)


model = Classifier().eval()
with torch.no_grad():
    for tokens in requests:
        print(model(tokens)[:, 0].tolist())
