"""The `rushlight` command: train an image classifier from a folder, and label images with it."""

from rushlight.cli._main import main

__all__ = ["main"]
