"""The updates of a document's mix, and Adam for all that has no closed form."""
