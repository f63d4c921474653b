"""The same training in PyTorch, from which the parity tests get their expected values."""
