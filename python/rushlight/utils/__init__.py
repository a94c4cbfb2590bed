"""Tools around the layer API."""

from rushlight.utils import data

__all__ = ["data"]
