"""The guides of what the data leaves open: documents' classes, themes of no class, and tokens' objects."""
