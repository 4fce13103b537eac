"""Solving the heads: their factors, the dual and primal solvers, gradients and calibration."""
