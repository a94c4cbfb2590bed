"""GPU libraries that scripts probe or configure. As in PyTorch on a CPU, their settings change nothing."""

from types import SimpleNamespace

from rushlight.cuda import is_available

cudnn = SimpleNamespace(is_available=is_available, enabled=True, benchmark=False, deterministic=False)
mps = SimpleNamespace(is_available=is_available, is_built=is_available)
