"""The ways to take one iteration."""
