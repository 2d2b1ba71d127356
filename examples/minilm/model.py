"""sentence-transformers/all-MiniLM-L6-v2, with the pooling that makes it a sentence embedder."""

import torch
from transformers import AutoModel, AutoTokenizer

import remodeler as rm

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = AutoModel.from_pretrained(NAME)

    def forward(self, input_ids, attention_mask, token_type_ids):
        tokens = self.bert(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state
        weights = attention_mask[..., None].to(tokens.dtype)
        mean = (tokens * weights).sum(1) / weights.sum(1)
        return {"tokens": tokens, "embedding": torch.nn.functional.normalize(mean, dim=-1)}


def build():
    tokenize = AutoTokenizer.from_pretrained(NAME)
    example = dict(tokenize("One file states the boundary of a model.", return_tensors="pt"))
    axes = {name: {0: "BATCH", 1: "SEQ"} for name in example}
    return {"embedder": rm.Subnet(Embedder().eval(), example, axes)}
