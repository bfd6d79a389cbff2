"""serve-batch on Ray Data."""
