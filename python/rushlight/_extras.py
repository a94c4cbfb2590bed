"""Optional dependencies, which load on first use."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that says how to install the `extra` that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}, which cannot be imported ({error}); install "
            f'rushlight[{extra}] by running, in the folder of rushlight\'s source: pip install ".[{extra}]"',
            name=module,
        ) from error
