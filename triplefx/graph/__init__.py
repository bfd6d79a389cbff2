"""Merging results into one graph, and writing it for other tools."""
