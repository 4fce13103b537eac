"""From a model and a corpus to a fitted model: `prepare`, the one driver, and the ways to call it."""
