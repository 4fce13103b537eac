"""Texts as the token vectors of a pretrained encoder."""
