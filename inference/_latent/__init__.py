"""What guides a fit where labels are few: the guide of latent labels, seed words, and themes of no class."""
