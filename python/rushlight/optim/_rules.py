"""The update rules. In the formulas, p is a parameter and g its gradient plus `weight_decay * p`."""

from typing import Any

from rushlight.optim._fused import FusedOptimizer, Names
from rushlight.optim._optimizer import Group, Params


class SGD(FusedOptimizer):
    """`b = momentum * b + (1 - dampening) * g`, starting at g, then `p -= lr * b`.

    With `nesterov`, the step is `lr * (g + momentum * b)`.
    """

    _rule = "sgd"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["nesterov"] and (group["dampening"] or not (group["momentum"] or self.defaults["momentum"])):
            raise ValueError("SGD: nesterov needs a momentum, and no dampening")

    def _settings(self, group: Group) -> tuple[Any, ...]:
        common = group["lr"], group["weight_decay"], group["maximize"]
        return *common, group["momentum"], group["dampening"], group["nesterov"]

    def _first_settings(self, group: Group) -> tuple[Any, ...]:
        return self._settings(group | {"dampening": 0})

    def _state_names(self, group: Group) -> Names:
        return (None, "momentum_buffer") if group["momentum"] else (None, None)


class Adam(FusedOptimizer):
    """`p -= lr * m / (sqrt(v) + eps)`, with m and v the bias-corrected moving averages of g and g ** 2.

    `betas` are their rates of decay. With `amsgrad`, v is the largest so far.
    """

    _rule = "adam"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        betas = group["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two numbers in [0, 1), not {betas}")

    def _settings(self, group: Group) -> tuple[Any, ...]:
        beta1, beta2 = group["betas"]
        decay, decoupled = group["weight_decay"], group["decoupled_weight_decay"]
        return group["lr"], decay, group["maximize"], beta1, beta2, group["eps"], decoupled

    def _state_names(self, group: Group) -> Names:
        return "step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None


class AdamW(Adam):
    """`Adam` with the weight decay kept out of g: each step first does `p *= 1 - lr * weight_decay`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **options
        )

    def _loaded_group(self, owner: str, saved: Group) -> Group:
        return super()._loaded_group(owner, saved | {"decoupled_weight_decay": True})


class RMSprop(FusedOptimizer):
    """`v = alpha * v + (1 - alpha) * g ** 2`, then `p -= lr * g / (sqrt(v) + eps)`.

    `centered` takes the squared moving average of g off v; `momentum` applies to the scaled gradient.
    """

    _rule = "rmsprop"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )

    def _settings(self, group: Group) -> tuple[Any, ...]:
        common = group["lr"], group["weight_decay"], group["maximize"]
        return *common, group["alpha"], group["eps"], group["momentum"]

    def _state_names(self, group: Group) -> Names:
        momentum = "momentum_buffer" if group["momentum"] else None
        return "step", "square_avg", momentum, "grad_avg" if group["centered"] else None
