"""Stored models: bundles, checkpoints and their migrations."""
