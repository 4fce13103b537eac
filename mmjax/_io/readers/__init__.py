"""Readers: from files to counts, or to collections of images and texts. They know no model."""
