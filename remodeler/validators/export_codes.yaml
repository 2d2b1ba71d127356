# What an export refuses on evidence, and a registry's comment may accept.
narrow-type:
  severity: evidence
  text: >-
    An integer output is cast to a `dtype` that cannot hold all its values, so one would wrap round,
    as 300 becomes 44 in uint8. Give it a wider `dtype`, or clamp it in the model.
noise:
  severity: evidence
  text: >-
    The model draws random numbers, and the artifact would hold one draw for good, or draws others.
    Draw with torch, or pass the noise in as an input.
shape:
  severity: evidence
  text: >-
    At sizes too large to run, a trace gives an output another shape than the contract does, and no
    `max` keeps the contract clear of them. Pin the symbols, or raise `--budget`.
size-branch:
  severity: evidence
  text: >-
    The model takes another path at sizes too large to run, and no `max` keeps the contract clear of
    them. Pin the symbols, or raise `--budget`.
value-branch:
  severity: evidence
  text: >-
    The model's Python tests a tensor's values, and an export keeps one way only. The other way
    gives another result. Write it with `torch.where` or `torch.cond`, or fix the input with
    `constant`.
value-read:
  severity: evidence
  text: >-
    A tensor's values pass into Python, as by `item()`, `tolist()` or `numpy()`, where an export
    freezes them. Other values give another result. Keep them in tensors.
wrong-op:
  severity: evidence
  text: >-
    Tested by itself, an op of the model gives another result in the target than in the source, at
    a value or a size that the error names. Write it with other ops.
