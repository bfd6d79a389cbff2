"""From a string to windows of tokens: the one path that training and every back end share."""
