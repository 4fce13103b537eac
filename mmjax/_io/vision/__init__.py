"""From photographs to counts and features. Nothing here knows a model."""
