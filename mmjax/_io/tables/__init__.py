"""Tables of any format: their typed columns, the role of each, and the documents that they describe."""
