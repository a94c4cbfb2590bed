"""What this installation is, and how it runs here."""

from rushlight import _native

__version__ = "0.1.0"


def show_config() -> None:
    """Print the version, the instruction set in use and the number of threads.

    The environment variable RUSHLIGHT_ISA, read at import, forces one of the available sets.
    """
    print(f"rushlight {__version__}")
    print(f"instruction set: {_native.instruction_set()}")
    print(f"available sets: {', '.join(_native.instruction_sets())}")
    print(f"threads: {_native.get_num_threads()}")


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Changes nothing, since every algorithm is deterministic."""
