"""From topics to findings: regressions of their prevalence, and the shares of the classes in a batch."""
