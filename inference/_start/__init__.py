"""Where a fit starts: from clusters of documents in the corpus's leading subspace."""
