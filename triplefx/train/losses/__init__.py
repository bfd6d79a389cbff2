"""Each head's loss on one batch."""
