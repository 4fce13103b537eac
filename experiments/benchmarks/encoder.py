"""MiniLM in mmjax beside ONNX Runtime on the same cores, and a fit beside the encoding of its texts."""

import os
from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common, data_sets
from mmjax._cores import available_cores

ONNX_EXPORT = "Xenova/all-MiniLM-L6-v2"
_BATCH = 32


def onnx_encoder() -> Any:
    """From texts to all their tokens' vectors, in batches of like length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cores()
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_EXPORT, "onnx/model.onnx"), options)
    tokeniser = Tokenizer.from_file(hf_hub_download(ONNX_EXPORT, "tokenizer.json")).compile()

    def encode(texts: list[str]) -> list[np.ndarray]:
        ids = [each.ids for each in tokeniser.encode_batch(texts, padding=None, truncation=None)]
        order = np.argsort(list(map(len, ids)))
        found: dict[int, np.ndarray] = {}
        for rows in np.split(order, range(_BATCH, len(order), _BATCH)):
            padded = np.array([ids[row] + [0] * (len(ids[rows[-1]]) - len(ids[row])) for row in rows])
            inputs = {"input_ids": padded, "attention_mask": np.int64(padded > 0), "token_type_ids": 0 * padded}
            found |= {
                row: vectors[: len(ids[row])] for row, vectors in zip(rows, session.run(None, inputs)[0], strict=True)
            }
        return [found[row] for row in range(len(texts))]

    return encode


@click.command(help=__doc__)
@common.data_option
def main(data: Path) -> None:
    os.environ["MMJAX_CACHE"] = "off"
    common.start(compilation_cache=False)
    train, peer = data_sets.parts(data, "banking77", test=True)[0], onnx_encoder()
    first = common.timed(lambda: mmjax.Corpus.from_texts(train.documents[::20], encoder="minilm"))[1]
    peer(list(train.documents[::20]))
    corpus, ours = common.timed(lambda: train.corpus(encoder="minilm"))
    theirs = common.timed(lambda: peer(list(train.documents)))[1]
    fit = common.warm_time(lambda: mmjax.fit(mmjax.MMLDA(), corpus), 1)[2]
    rows: list[Any] = [
        ["ONNX Runtime encodes", theirs],
        ["mmjax encodes", ours],
        ["mmjax fits", fit],
        ["mmjax's first 500 texts, with compiling", first],
    ]
    common.print_table(
        ["banking77", "seconds", "times ONNX Runtime's"], ([name, f"{t:.1f}", f"{t / theirs:.2f}"] for name, t in rows)
    )


if __name__ == "__main__":
    main()
