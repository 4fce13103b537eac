"""A fitted model, and what can be asked of it."""

# Pickles of format version 1 look for it here.
from mmjax._fitted.fitted import Fitted

__all__ = ["Fitted"]
