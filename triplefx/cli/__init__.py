"""The `tfx` command: arguments, progress and messages."""
