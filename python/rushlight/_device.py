"""The CPU is the only device. Scripts may name it; naming another is an error."""

from __future__ import annotations

from typing import TypeAlias


class device:
    """`device("cpu")`."""

    type = "cpu"
    index = None

    def __init__(self, type: str | device, index: int | None = None) -> None:
        check_device(type if index is None else f"{type}:{index}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


DeviceLike: TypeAlias = device | str | None


def check_device(name: object) -> None:
    if name is not None and str(name) not in ("cpu", "cpu:0"):
        raise RuntimeError(f"device: rushlight runs on the CPU only, so use 'cpu' instead of {name!r}")


CPU = device("cpu")
