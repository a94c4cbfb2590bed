"""Datasets, and loading them in batches."""

from rushlight.utils.data._collate import default_collate
from rushlight.utils.data._loader import DataLoader
from rushlight.utils.data.dataset import Dataset, Subset, TensorDataset, random_split
from rushlight.utils.data.sampler import (
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "DataLoader",
    "Dataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]
