"""Heads: what they see of the documents, their interface, hinges and likelihoods."""
