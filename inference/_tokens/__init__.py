"""The kinds of token, a file for each. Importing one registers it for its emission."""

from mmjax.inference._tokens import regions, vectors, words
from mmjax.inference._tokens.interface import TokenKind, kind_of

__all__ = ["TokenKind", "kind_of", "regions", "vectors", "words"]
