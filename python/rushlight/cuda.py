"""What scripts ask before they choose a device. There is never a GPU."""


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch without a GPU."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Does nothing, as in PyTorch without a GPU."""
