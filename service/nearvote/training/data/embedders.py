"""Gets the embedder that `--embedder` names, from a folder or from Hugging Face."""

import os
from pathlib import Path

from nearvote.model.embedder import NEEDS_EXTRA, Embedder
from nearvote_client.errors import InvalidInputError, NearvoteError, quoted

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
_ONNX, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"


def embedder_named(name: str) -> Embedder:
    folder = Path(name).expanduser()
    onnx, tokenizer = _in_folder(folder) if folder.is_dir() else _downloaded(name)
    embedder = Embedder(onnx.read_bytes(), tokenizer.read_bytes())
    try:
        embedder.embed(["a"])
    except NearvoteError:
        raise
    except Exception as error:  # Neither library has a common class for its errors.
        raise InvalidInputError(f"--embedder {quoted(name)} cannot embed a text: {error!s:.200}") from None
    return embedder


def _in_folder(folder: Path) -> tuple[Path, Path]:
    onnx = next((path for path in (folder / _ONNX, folder / "model.onnx") if path.is_file()), None)
    if onnx is None or not (folder / _TOKENIZER).is_file():
        raise InvalidInputError(f"--embedder {folder} must hold {_TOKENIZER}, and model.onnx or {_ONNX}")
    return onnx, folder / _TOKENIZER


def _downloaded(name: str) -> tuple[Path, Path]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InvalidInputError(NEEDS_EXTRA) from None
    try:
        return Path(hf_hub_download(name, _ONNX)), Path(hf_hub_download(name, _TOKENIZER))
    except Exception as error:  # Its errors come from several libraries.
        reason = str(error).strip().partition("\n")[0]
        raise InvalidInputError(
            f"--embedder {quoted(name)} is no folder, and its {_ONNX} and {_TOKENIZER} could not be had from "
            f"Hugging Face: {reason:.200}"
        ) from None
