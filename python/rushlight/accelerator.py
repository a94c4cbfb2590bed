"""The device-neutral spelling of `rushlight.cuda`. There is never an accelerator."""

from rushlight.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    return None
