"""Turns texts into sentence embeddings, with ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Float32s
from nearvote.model.threads import cores, map_blocks
from nearvote_client.errors import InvalidInputError

MOST_TOKENS = 256
MOST_CHARACTERS = 8000
"""The rest of a text is not read. The second limit keeps a huge text from costing time in the tokenizer."""
_TOKENS_AT_ONCE = 1024
_MOST_THREADS_FOR_ONE = 4

NEEDS_EXTRA = 'an embedder needs ONNX Runtime; in a checkout of nearvote, run: pip install ".[embed]"'


class _Runtime(NamedTuple):
    session: Any
    tokenizer: Any
    inputs: list[str]
    output: str
    mixes_rows: bool
    """A dynamically quantised model rounds by the largest value in the whole batch."""


@dataclass(frozen=True, eq=False)
class Embedder:
    """Safe on any thread."""

    onnx: bytes = field(repr=False)
    tokenizer_json: bytes = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedder, (self.onnx, self.tokenizer_json)  # A session cannot be pickled.

    @cached_property
    def _runtime(self) -> _Runtime:
        return _runtime_of(self.onnx, self.tokenizer_json)

    def embed(self, texts: Sequence[str], threads: int | None = 1) -> Float32s:
        """Rows of unit length, for one text or more.

        Only texts with the same number of tokens run together. So nothing is padded, which would waste time and
        change a text's last bits with its batch mates.
        """
        runtime, by_length = self._runtime, defaultdict(list)
        tokens = [_tokens_of(runtime, text) for text in texts]
        if len(tokens) == 1:
            return _run(runtime, np.array(tokens))
        for row, own in enumerate(tokens):
            by_length[len(own)].append(row)
        batches = []
        for length, rows in by_length.items():
            size = 1 if runtime.mixes_rows else _TOKENS_AT_ONCE // length
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]

        def embed_batches(block: slice) -> Float32s:
            return np.concatenate([_run(runtime, np.array([tokens[row] for row in rows])) for rows in batches[block]])

        in_batch_order = np.concatenate(map_blocks(embed_batches, len(batches), threads, size=4))
        return in_batch_order[np.argsort(np.concatenate(batches))]


@lru_cache(maxsize=4)
def _runtime_of(onnx: bytes, tokenizer_json: bytes) -> _Runtime:
    """Versions with the same embedder share one, so that a reload neither waits for it nor doubles its memory."""
    # Unless it is told this before it is imported, ONNX Runtime reports on its use to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation
    except ImportError:
        raise InvalidInputError(NEEDS_EXTRA) from None
    settings = onnxruntime.SessionOptions()
    # Its own threads speed up a lone text. If they spun for long, they would slow batches and other callers.
    settings.intra_op_num_threads = min(cores(), _MOST_THREADS_FOR_ONE)
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    settings.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    session = onnxruntime.InferenceSession(onnx, settings, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_str(tokenizer_json.decode())
    tokenizer.padding, tokenizer.truncation = None, Truncation(MOST_TOKENS)
    inputs = [each.name for each in session.get_inputs()]
    outputs = [each.name for each in session.get_outputs()]
    output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
    return _Runtime(session, tokenizer.compile(), inputs, output, b"DynamicQuantize" in onnx)


def _tokens_of(runtime: _Runtime, text: str) -> list[int]:
    well_formed = text[:MOST_CHARACTERS].encode(errors="replace").decode()
    return runtime.tokenizer.encode(well_formed).ids or [0]


def _run(runtime: _Runtime, tokens: Any) -> Float32s:
    """A model that gives a vector for each token is pooled by the mean."""
    known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    [output] = runtime.session.run([runtime.output], {name: known[name] for name in runtime.inputs})
    vectors = (output.sum(axis=1) if output.ndim == 3 else output).astype(np.float32, copy=False)
    return vectors / np.maximum(np.sqrt(np.square(vectors).sum(axis=1, keepdims=True)), 1e-12)
