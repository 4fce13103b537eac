"""The forward pass of BERT (Devlin et al. 2019), for sentence encoders as Sentence Transformers publishes them."""

import functools
import hashlib
import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float, Int

from mmjax import _xla
from mmjax._cores import available_cores
from mmjax._data.arrays import power_of_two
from mmjax._data.tokeniser import Span
from mmjax._errors import InputError, missing_extra
from mmjax._io.language.words import piece_spans, spans_by_counting
from mmjax._io.pretrained import Pretrained
from mmjax._io.transformer import Weights, attention, feed_forward, layer_norm, layers_of
from mmjax._io.vision.batching import batch_size
from mmjax._storage.container import file_digest

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_ENCODERS = Pretrained("a text encoder", "--encoder", "text", MINILM, "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
_NARROWEST_ROW, _TOKENS_PER_CALL, _USUAL_WINDOW = 64, 512, 512
_LONGEST_CACHED_WORD = 24
# These tokenisers cut at spaces first. The limit keeps the search for words' ends short where there are none.
_CHUNK = re.compile(r"\S{1,256}")


def forward(
    weights: Weights, ids: Int[Array, "rows tokens"], positions: Int[Array, "rows tokens"], *, num_heads: int
) -> Float[Array, "rows tokens width"]:
    """A row holds several texts, which do not see each other. Each starts where the position is 0."""
    text, epsilon = (positions == 0).cumsum(1), weights["epsilon"]
    sees = text[:, None, :, None] == text[:, None, None, :]
    with jax.default_matmul_precision("highest"):
        tokens = layer_norm(weights["words"][ids] + weights["positions"][positions], weights, "LayerNorm", epsilon)
        for layer in weights["layers"]:
            tokens += attention(tokens, layer, "attention.self", num_heads, sees)
            tokens = layer_norm(tokens, layer, "attention.output.LayerNorm", epsilon)
            tokens += feed_forward(tokens, layer, "intermediate.dense", "output.dense")
            tokens = layer_norm(tokens, layer, "output.LayerNorm", epsilon)
    return tokens


def _digest(files: list[str], window: int) -> str:
    return hashlib.sha256(repr([*files, window]).encode()).hexdigest()


def _rows(sizes: list[int], width: int) -> Iterator[list[int]]:
    """Fills each row with the longest texts that still fit."""
    waiting: list[list[int]] = [[] for _ in range(width + 1)]
    for index, size in enumerate(sizes):
        waiting[size].append(index)
    while any(waiting):
        row, room = [], width
        while size := next((size for size in range(room, 0, -1) if waiting[size]), 0):
            row.append(waiting[size].pop())
            room -= size
        yield row


class Trained(NamedTuple):
    """How a model's encoder ran. `digest` is that of its files and its window. Up to format version 3, the pieces'
    places were found by `counts_pieces`, which is exact only where words have spaces between them.
    """

    digest: str
    lower_case: bool = False
    counts_pieces: bool = False


class Bert:
    """From texts to their word pieces' vectors and spans. `revision` is the hub's commit, and None for a folder."""

    def __init__(self, source: str, revision: str | None, trained: Trained | None = None) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise missing_extra("A text encoder", "text") from None
        config = _ENCODERS.file(source, "config.json", revision)
        self.source, self.revision = source, None if Path(source).is_dir() else config.parent.name
        try:
            self._config = json.loads(config.read_bytes())
            _check_architecture(source, self._config)
            tokeniser, self._file = (
                _ENCODERS.file(source, name, self.revision) for name in ("tokenizer.json", "model.safetensors")
            )
            files = [file_digest(path) for path in (config, tokeniser, self._file)]
            self._window, self.trained = self._as_trained(files, trained) if trained else self._as_published(files)
            self._tokeniser = Tokenizer.from_file(str(tokeniser)).compile()
            first, last = self._tokeniser.encode("", padding=None).ids
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{source} does not hold a BERT's settings ({error!r}). Use minilm.") from None
        self._ends, self._of_word = ([first], [last]), functools.lru_cache(2**16)(self._cut)
        self._forward = _xla.jit(functools.partial(forward, num_heads=self._config["num_attention_heads"]))

    def _settings(self, name: str) -> dict[str, Any]:
        path = _ENCODERS.file(self.source, name, self.revision, is_needed=False)
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def _as_published(self, files: list[str]) -> tuple[int, Trained]:
        """Sentence Transformers has kept the window in a file of its own, and now keeps it with the tokeniser."""
        own = self._settings("sentence_bert_config.json")
        window = own.get("max_seq_length") or self._settings("tokenizer_config.json").get("model_max_length")
        window = int(min(window or _USUAL_WINDOW, self._config["max_position_embeddings"]))
        return window, Trained(_digest(files, window), bool(own.get("do_lower_case")))

    def _as_trained(self, files: list[str], trained: Trained) -> tuple[int, Trained]:
        """The window is the one that gives the stored digest, so a copy of the three files alone will do."""
        for window in range(self._config["max_position_embeddings"], 0, -1):
            if _digest(files, window) == trained.digest:
                return window, trained
        raise InputError(f"The files at {self.source} are not those that training used. Give those with --encoder.")

    @functools.cached_property
    def _weights(self) -> Weights:
        try:
            tensors = safetensors.numpy.load_file(self._file).items()
            stored = {
                name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): np.asarray(
                    values, np.float32
                )
                for name, values in tensors
            }
            positions, types = (stored[f"embeddings.{name}_embeddings.weight"] for name in ("position", "token_type"))
            weights = {f"LayerNorm.{name}": stored[f"embeddings.LayerNorm.{name}"] for name in ("weight", "bias")} | {
                "words": stored["embeddings.word_embeddings.weight"],
                "positions": positions + types[0],
                "layers": layers_of(stored, self._config["num_hidden_layers"]),
                "epsilon": np.float32(self._config.get("layer_norm_eps", 1e-12)),
            }
            jax.eval_shape(self._forward, weights, *np.zeros((2, 1, 2), np.int32))
        except (KeyError, ValueError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"{self.source} does not hold a BERT's weights ({error!r}). Use minilm.") from None
        return jax.device_put(weights)

    def _ids(self, text: str) -> list[int]:
        # In a user's text, "[SEP]" is text.
        text = text.lower() if self.trained.lower_case else text
        options: Any = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}
        return self._tokeniser.encode(text, **options).ids

    def _cut(self, chunk: str) -> tuple[list[int], list[Span]]:
        ids = self._ids(chunk := chunk.encode(errors="replace").decode())
        if self.trained.counts_pieces:
            return ids, spans_by_counting(chunk, lambda start: len(self._ids(start)))
        return ids, piece_spans(chunk, [self._tokeniser.id_to_token(each) or "" for each in ids])

    def tokenised(self, text: str) -> tuple[list[int], Int[np.ndarray, "pieces 2"]]:
        ids, spans = [], []
        for chunk in _CHUNK.finditer(text):
            cut = self._of_word if len(chunk[0]) <= _LONGEST_CACHED_WORD else self._cut
            (own, places), offset = cut(chunk[0]), chunk.start()
            ids += own
            spans += [(offset + start, offset + end) for start, end in places]
        return ids, np.array(spans, np.int32).reshape(-1, 2)

    def _windows(self, ids: list[int]) -> list[list[int]]:
        """Of like lengths, so that the last has context too."""
        size = -(-len(ids) // max(-(-len(ids) // (self._window - 2)), 1)) or 1
        return [self._ends[0] + ids[start : start + size] + self._ends[1] for start in range(0, len(ids), size)]

    def _run(self, windows: list[list[int]]) -> list[np.ndarray]:
        widths, weights = [max(power_of_two(len(window)), _NARROWEST_ROW) for window in windows], self._weights
        found: list[Any] = [None] * len(windows)
        calls = []
        for width in set(widths):
            own = [index for index, each in enumerate(widths) if each == width]
            rows = [[own[place] for place in row] for row in _rows([len(windows[index]) for index in own], width)]
            height = max(_TOKENS_PER_CALL * batch_size() // width, 1) if len(rows) > 1 else 1
            calls += [(rows[start : start + height], height, width) for start in range(0, len(rows), height)]

        def call(rows: list[list[int]], height: int, width: int) -> None:
            (ids, positions), places = np.zeros((2, height, width), np.int32), {}
            for number, row in enumerate(rows):
                end = 0
                for index in row:
                    start, end = end, end + len(windows[index])
                    ids[number, start:end], positions[number, start:end] = windows[index], range(end - start)
                    places[index] = number, slice(start, end)
            vectors = np.asarray(self._forward(weights, ids, positions))
            for index, place in places.items():
                found[index] = vectors[place]

        pool = ThreadPoolExecutor(available_cores())
        try:
            list(pool.map(lambda arguments: call(*arguments), calls))
        finally:
            pool.shutdown(cancel_futures=True)
        return found

    def warm_up(self) -> None:
        """Each width, alone and in a batch."""
        for length in {min(_NARROWEST_ROW << shift, self._window) for shift in range(self._window.bit_length())}:
            for count in (1, 2 * _NARROWEST_ROW // min(length, _NARROWEST_ROW)):
                self._run([self._ends[0] * length] * count)

    def by_window(self, texts: list[str]) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """Each text's windows, with their two special tokens, and its spans."""
        ids, spans = zip(*map(self.tokenised, texts), strict=True)
        windows = list(map(self._windows, ids))
        vectors = iter(self._run([window for own in windows for window in own]))
        return (([next(vectors) for _ in own], each) for own, each in zip(windows, spans, strict=True))

    def pieces(self, windows: list[np.ndarray]) -> Float[np.ndarray, "pieces width"]:
        return np.concatenate(
            [np.zeros((0, self._config["hidden_size"]), np.float32), *(each[1:-1] for each in windows)]
        )

    def __call__(self, texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.pieces(windows), spans) for windows, spans in self.by_window(texts)]


def _check_architecture(source: str, config: dict[str, Any]) -> None:
    for name, wanted in {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}.items():
        if (found := config.get(name, None if name == "model_type" else wanted)) != wanted:
            raise InputError(
                f"{source} has the {name} {found!r}, and mmjax runs only {wanted!r}. Use minilm, or in Python give a "
                "function of your own as the encoder."
            )


load = functools.lru_cache(2)(Bert)
