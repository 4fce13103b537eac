"""Small seeded data. Tests share these shapes, and so their compiled code."""

import hashlib
import json
import math
import re
import string

import numpy as np
import safetensors.numpy
from PIL import Image

import mmjax

TOPICS, WORDS, CLASSES = 6, 30, 3
THEMES = ("cat", "car", "oak")
SCENES = {"<script>": ("sky", "grass"), "=1+1": ("sky", "water"), "forêt noire": ("wall", "grass")}
OBJECTS = ("void", "sky", "grass", "water", "wall")


def counts(size=90, seed=0, length=40):
    """Counts and labels, where each class favours two of six topics."""
    topics = np.random.default_rng(99).dirichlet(np.full(WORDS, 0.2), TOPICS) * 0.9 + 0.1 / WORDS
    generator, labels = np.random.default_rng(seed), np.arange(size) % CLASSES
    mixes = [generator.dirichlet(0.3 + 2.0 * (np.arange(TOPICS) % CLASSES == label)) for label in labels]
    return np.array([generator.multinomial(length, mix @ topics) for mix in mixes], float), labels


def sparse_counts(size=90, seed=0):
    """Like text: word 0 is everywhere, and each class favours 40 of 120 rare words."""
    generator, labels = np.random.default_rng(seed), np.arange(size) % CLASSES
    shares = np.c_[np.full(CLASSES, 100), 0.3 + 3.0 * (np.arange(120) % CLASSES == np.arange(CLASSES)[:, None])]
    shares /= shares.sum(1, keepdims=True)
    return np.array(
        [generator.multinomial(generator.integers(15, 35), shares[label]) for label in labels], float
    ), labels


def texts(size=120, seed=0):
    """The same as texts, in which word 0 is "the" and the others are named after their class's theme."""
    matrix, labels = sparse_counts(size, seed)
    words = ["the", *(f"{THEMES[word % CLASSES]}{word // CLASSES}" for word in range(120))]
    generator = np.random.default_rng(seed)
    return [" ".join(generator.permutation(np.repeat(words, row.astype(int)))) for row in matrix], labels


def responses(labels):
    return {
        "labels": labels,
        "tags": [[f"is {label}", f"not {(label + 1) % CLASSES}"] for label in labels],
        "targets": 10.0 + 3 * labels,
    }


def corpus(size=90, seed=0, **options):
    matrix, labels = counts(size, seed)
    return mmjax.Corpus.from_counts(matrix, **responses(labels), **options)


def regions(size=30, seed=0, with_objects=False, **options):
    """Images of 8 to 10 regions, whose objects show in two categorical features and in 12 codewords."""
    generator, labels = np.random.default_rng(seed), np.arange(size) % CLASSES
    emissions = [np.random.default_rng(n).dirichlet(np.full(n, 0.3), 4) * 0.9 + 0.1 / n for n in (5, 7, 12)]
    objects = [
        generator.choice(4, 10 - i % 3, p=0.05 + 0.4 * np.isin(range(4), (label, 3))) for i, label in enumerate(labels)
    ]
    levels = [np.array([[generator.choice(len(e[o]), p=e[o]) for e in emissions[:2]] for o in row]) for row in objects]
    bags = [np.array([generator.multinomial(12, emissions[2][o]) for o in row]) for row in objects]
    given = responses(labels) | ({"objects": objects} if with_objects else {}) | options
    return mmjax.Corpus.from_regions(levels, bags, sizes=(5, 7), **given)


def planted_directions(dimensions=16):
    """Five objects and a background, at right angles."""
    return np.linalg.qr(np.random.default_rng(7).normal(size=(dimensions, 6)))[0].T


def patches(size=60, seed=0, background=False):
    """Pictures of 4 × 4 vectors, with one object above another. Gives the vectors, objects, labels and tags."""
    generator, labels = np.random.default_rng(seed), np.arange(size) % CLASSES
    pairs = np.c_[labels, generator.integers(3, 5, size)]
    objects = np.take_along_axis(pairs, (np.arange(16) >= generator.integers(5, 12, (size, 1))).astype(int), 1)
    if background:
        objects[:, ::2] = 5
    vectors = planted_directions()[objects] + generator.normal(0, 0.12, (size, 16, 16))
    return vectors, objects, labels, [["abcde"[code] for code in pair] for pair in pairs]


def vectors(size=60, seed=0, **options):
    values, _, labels, tags = patches(size, seed)
    given = responses(labels) | {"tags": tags, "positions": np.indices((4, 4)).reshape(2, -1).T} | options
    return mmjax.Corpus.from_vectors(values, **given)


def ldac(matrix, first=0):
    return "".join(" ".join([str(np.count_nonzero(row)), *_pairs(row, first)]) + "\n" for row in matrix)


def svmlight(matrix, labels, first=1):
    return "".join(
        " ".join([str(label), *_pairs(row, first)]) + "\n" for label, row in zip(labels, matrix, strict=True)
    )


def _pairs(row, first):
    return [f"{word + first}:{row[word]:g}" for word in np.flatnonzero(row)]


def _texture(name, generator, shape):
    y, x = np.indices(shape)
    phase = generator.uniform(0, 6)
    pattern = {
        "sky": 0 * y,
        "grass": np.sin(x + phase),
        "water": np.sin(y + phase),
        "wall": np.sin(x / 2) * np.sin(y / 2 + phase),
    }
    colour = {"sky": (140, 180, 220), "grass": (60, 150, 60), "water": (50, 80, 170), "wall": (170, 90, 70)}
    return np.array(colour[name]) + 35 * pattern[name][..., None] + generator.normal(0, 2, (*shape, 3))


def scene(objects, generator, shape=(72, 96)):
    """One texture above another, and their mask with a void line between."""
    horizon = generator.integers(shape[0] // 3, 2 * shape[0] // 3)
    mask = np.where(np.indices(shape)[0] < horizon, *(OBJECTS.index(name) for name in objects)).astype(np.uint8)
    picture = np.where((mask == mask[0, 0])[..., None], *(_texture(name, generator, shape) for name in objects))
    mask[horizon] = 0
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8)), Image.fromarray(mask)


def photographs(root, per_class=8):
    """train/CLASS/*.png and test/CLASS/*.png, with masks and an index over both."""
    generator, rows = np.random.default_rng(0), ["image,mask,category,tags,split"]
    (root / "masks").mkdir()
    for split, size in (("train", per_class), ("test", 3)):
        for label, objects in SCENES.items():
            folder = root / split / label.strip("<>")
            folder.mkdir(parents=True)
            for number in range(size):
                picture, mask = scene(objects, generator)
                picture.save(folder / f"{number}.png")
                mask.save(root / "masks" / f"{len(rows)}.png")
                rows.append(
                    f"{split}/{folder.name}/{number}.png,masks/{len(rows)}.png,{label},{' '.join(objects)},{split}"
                )
    (root / "index.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    (root / "objects.txt").write_text("\n".join(OBJECTS))
    return root


def known(collection, response):
    """Each item's label, tags or target."""
    return collection.values.get(response, [None] * len(collection))


WORDS_OF = {"pets": "cats purr dogs bark puppies nap", "roads": "cars brake vans park lorries honk"}


def themed(size=120, seed=0):
    """Three words of a theme among function words, and the theme."""
    generator, labels = np.random.default_rng(seed), list(WORDS_OF) * (size // 2)
    words = (generator.choice(WORDS_OF[label].split(), 3) for label in labels)
    return [f"The {a} and the {b}, with {c}." for a, b, c in words], labels


def spelt(texts):
    """An encoder whose vectors follow from the words' spellings and themes."""

    def vector(word):
        theme = [3 * (word in words.split()) for words in WORDS_OF.values()]
        return np.r_[theme, np.random.default_rng(list(word.encode())).normal(size=14)]

    found = [list(re.finditer(r"\w+|\S", text.lower())) for text in texts]
    return [([vector(each[0]) for each in own], [each.span() for each in own]) for own in found]


def bert(folder, seed=0, **changes):
    """A BERT of two layers with a window of 24, whose words fall into pieces. Its numbers come from no generator."""
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *["the", "and", "with", ",", ".", "cat", "dog", "car", "van", "purr", "bark", "brake", "park"],
    ]
    words += [start + letter for start in ("", "##") for letter in string.ascii_lowercase]
    special = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    pieces = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 99,
    }
    tokeniser = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": special,
        "model": pieces | {"vocab": {word: index for index, word in enumerate(words)}},
    }
    config = {"model_type": "bert", "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    sizes = {"word": len(words), "position": 24, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (size, 16) for name, size in sizes.items()}
    linear = {f"attention.self.{name}": (16, 16) for name in ("query", "key", "value")}
    linear |= {"attention.output.dense": (16, 16), "intermediate.dense": (32, 16), "output.dense": (16, 32)}
    linear |= {"attention.output.LayerNorm": (16,), "output.LayerNorm": (16,)}
    layers = {f"encoder.layer.{index}.{name}": shape for index in range(2) for name, shape in linear.items()}
    for name, shape in (layers | {"embeddings.LayerNorm": (16,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    def values(name, shape):
        numbers = np.frombuffer(hashlib.shake_128(f"{seed} {name}".encode()).digest(math.prod(shape)), np.int8)
        return np.float32(numbers.reshape(shape) / (128 if "word" in name else 1024) + name.endswith("Norm.weight"))

    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser))
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 24} | changes))
    safetensors.numpy.save_file(
        {name: values(name, shape) for name, shape in shapes.items()}, folder / "model.safetensors"
    )
    return folder
