"""Reverse-mode differentiation: the tape, the values that it links, and who may write to them."""
