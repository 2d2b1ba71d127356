from collections import defaultdict

from corpus.node_cases import tensor_cases, verdict


def test_onnxs_node_cases_are_exact_or_unknown_but_never_wrong():
    names = defaultdict(list)
    for name, model, true_shapes in tensor_cases():
        names[verdict(model, true_shapes)].append(name)
    assert names["wrong"] == []
    assert len(names["exact"]) / (len(names["exact"]) + len(names["partial"])) >= 2100 / 2203
