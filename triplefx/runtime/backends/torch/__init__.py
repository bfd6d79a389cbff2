"""PyTorch: eager, and with CUDA graphs."""
