"""Labelled data formats to examples."""
