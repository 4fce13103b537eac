"""From files, texts and photographs to corpora."""
