"""Keeps symmetric memory away from torch.compile. Only `hook` is imported without PyTorch."""
