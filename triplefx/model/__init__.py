"""The PyTorch networks and their checkpoint."""
