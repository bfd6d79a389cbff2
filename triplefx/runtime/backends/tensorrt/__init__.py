"""TensorRT, called directly."""
