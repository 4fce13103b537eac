"""The local and global steps for each kind of distribution, and the reading of the trace that picks them."""
