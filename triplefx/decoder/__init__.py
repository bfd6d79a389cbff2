"""Numba kernels that turn scores into triples."""
