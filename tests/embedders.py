"""A tiny embedder that needs no download, and messages in its words."""

import numpy as np
import polars as pl
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

TOPICS = {"cards": "card pin lost stolen", "loans": "loan rate repay owe", "travel": "abroad euro trip flight"}
FILLERS = ["my", "the", "please", "help", "i", "a"]
WORDS = ["[UNK]", *FILLERS, *" ".join(TOPICS.values()).split()]
WORD_VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 24)).astype(np.float32)


def write_embedder(folder, quantized=False):
    """A real ONNX model and tokenizer, in which each word has a random vector."""
    nodes = [helper.make_node("Gather", ["vectors", "input_ids"], ["exact" if quantized else "last_hidden_state"])]
    if quantized:
        nodes.append(helper.make_node("DynamicQuantizeLinear", ["exact"], ["bytes", "scale", "zero"]))
        nodes.append(helper.make_node("DequantizeLinear", ["bytes", "scale", "zero"], ["last_hidden_state"]))
    graph = helper.make_graph(
        nodes,
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["rows", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["rows", "tokens", 24])],
        [numpy_helper.from_array(WORD_VECTORS, "vectors")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    tokenizer = Tokenizer(models.WordLevel({word: code for code, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def tickets(rows, topics=("cards", "loans"), seed=0):
    chance = np.random.default_rng(seed)
    labels = chance.choice(topics, rows)
    messages = [
        " ".join(
            [*chance.choice(FILLERS, chance.integers(3)), *chance.choice(TOPICS[label].split(), chance.integers(3, 9))]
        )
        for label in labels
    ]
    return pl.DataFrame({"message": messages, "y": labels})
