"""The linear layer, and the start that it shares with convolution."""

import math
from typing import Any

from rushlight import _fusion
from rushlight._tensor import Tensor
from rushlight._tensor.operands import as_input
from rushlight.nn import init
from rushlight.nn._arguments import count, settings, shape_error
from rushlight.nn._module import Module
from rushlight.nn.parameter import Parameter, check_placement, filled


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, with input (..., in), weight (out, in) and bias (out,)."""
    result: Tensor = _fusion.linear(
        as_input(input), as_input(weight), None if bias is None else as_input(bias)
    )
    return result


class WeightedLayer(Module):
    """Holds a weight (out, in, ...) and, if asked, a bias (out,)."""

    weight: Parameter
    bias: Parameter | None

    def __init__(self, shape: tuple[int, ...], bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        check_placement(type(self).__name__, device=device, dtype=dtype)
        self.weight = Parameter(filled(shape))
        self.register_parameter("bias", Parameter(filled(shape[:1])) if bias else None)

    def reset_parameters(self) -> None:
        """Draw both uniformly within 1 / sqrt(the number of inputs that one output sees)."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(WeightedLayer):
    """`x @ weight.T + bias`: (..., in_features) -> (..., out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        self.in_features = count("Linear", "in_features", in_features, 0)
        self.out_features = count("Linear", "out_features", out_features, 0)
        super().__init__((self.out_features, self.in_features), bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        x = as_input(input)
        try:
            result: Tensor = _fusion.linear(x, self.weight, self.bias)
        except ValueError as error:
            fits = x.shape[-1:] == self.weight.shape[-1:]
            raise shape_error(
                self, x, error if fits else f"expected (..., {self.weight.shape[-1]})"
            ) from None
        return result

    def extra_repr(self) -> str:
        return f"{settings(self, 'in_features', 'out_features')}, bias={self.bias is not None}"
