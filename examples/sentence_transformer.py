"""Any sentence-transformers model as the encoder. It needs `pip install sentence-transformers`.

python examples/sentence_transformer.py train.csv test.csv [MODEL]
"""

import sys

from sentence_transformers import SentenceTransformer

import mmjax

train, test, name = [*sys.argv[1:], "sentence-transformers/all-mpnet-base-v2"][:3]
transformer = SentenceTransformer(name)


def token_vectors(texts):
    """Each token's vector, and where its characters start and end. The model reads no further than its window."""
    vectors = transformer.encode(texts, output_value="token_embeddings", prompt="")
    tokens = transformer.tokenizer(
        texts, return_offsets_mapping=True, truncation=True, max_length=transformer.max_seq_length
    )
    return [(own.float().cpu().numpy(), spans) for own, spans in zip(vectors, tokens["offset_mapping"], strict=True)]


fitted = mmjax.fit(mmjax.MMLDA(), mmjax.read(train, encoder=token_vectors))
for words in fitted.top_words(6, "distinctive")[:10]:
    print(", ".join(words))

# A model file keeps no code, so the function is given again.
fitted.save("transformer.mmjax")
print(f"accuracy {mmjax.load('transformer.mmjax', encoder=token_vectors).score(test):.3f}")
