"""Adds a unit-length sentence embedding to each row."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation


@dataclass
class Settings:
    model: str
    # Set a commit hash to keep a change of the model from reaching a resumed run.
    revision: str = "main"
    max_token_count: int = 256


class Embedder:
    def __init__(self, settings: Settings) -> None:
        tokenizer_path, model_path = (
            hf_hub_download(settings.model, name, revision=settings.revision)
            for name in ("tokenizer.json", "onnx/model.onnx")
        )
        tokenizer = Tokenizer.from_file(tokenizer_path)
        tokenizer.truncation, tokenizer.padding = Truncation(settings.max_token_count), Padding()
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # rootlast starts one process for each core.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model_path, options)

    def __call__(self, batch: pa.Table) -> pa.Table:
        encodings = self._tokenizer.encode_batch(batch["text"].fill_null("").to_pylist())
        token_ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {
            "input_ids": token_ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(token_ids),
        }
        token_vectors = self._session.run(None, inputs)[0]
        # The normalized sum over tokens equals their normalized mean.
        vectors = np.einsum("btd,bt->bd", token_vectors, mask.astype(np.float32))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return batch.append_column("vector", column)
