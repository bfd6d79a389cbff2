"""Batch jobs: files to JSON Lines, locally or on Ray."""
