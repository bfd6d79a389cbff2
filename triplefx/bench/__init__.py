"""Timing back ends beside each other."""
