"""Reads a model's NumPyro code: what it declares, what cannot be honoured, and which updates it allows."""
