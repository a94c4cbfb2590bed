"""The references themselves: gradients by finite differences, values against PyTorch in float64."""

import numpy as np
import pytest

import reference

rng = np.random.default_rng(0)
normal = rng.standard_normal
IMAGES, TABLE = normal((2, 4, 7, 6)), normal((5, 4))
LABELS, SHARES, WEIGHTS = np.array([0, 3, -100, 1, 3]), rng.random((5, 4)), rng.random(4) + 0.5

# (the reference, its arrays, its options, the same in `torch.nn.functional`)
CASES = [
    (reference.matmul, [normal((2, 3, 4)), normal((2, 4, 5))], {}, lambda F, a, b: a @ b),
    (reference.linear, [normal((2, 3, 4)), TABLE, normal(5)], {}, "linear"),
    (reference.conv, [IMAGES, normal((3, 4, 3, 2))], {"padding": (1, 2), "stride": (2, 3)}, "conv2d"),
    (
        reference.conv,
        [IMAGES, normal((6, 2, 2, 3)), normal(6)],
        {"padding": (0, 1, 2, 3), "dilation": (3, 2), "groups": 2},
        lambda F, x, *rest, padding, **options: F.conv2d(F.pad(x, (1, 3, 0, 2)), *rest, **options),
    ),
    (reference.max_pool, [IMAGES], {"kernel_size": 2, "padding": 1, "ceil_mode": True}, "max_pool2d"),
    (reference.max_pool, [IMAGES], {"kernel_size": (3, 2), "stride": (1, 2), "dilation": 2}, "max_pool2d"),
    *(
        (reference.avg_pool, [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1, **more}, "avg_pool2d")
        for more in ({"ceil_mode": True}, {"count_include_pad": False}, {"divisor_override": 5})
    ),
    (reference.adaptive_avg_pool, [IMAGES], {"output_size": (3, 8)}, "adaptive_avg_pool2d"),
    (
        reference.batch_norm,
        [IMAGES, normal(4), normal(4)],
        {},
        lambda F, x, *affine: F.batch_norm(x, None, None, *affine, training=True),
    ),
    (
        reference.batch_norm,
        [TABLE, normal(4), normal(4)],
        {"statistics": (normal(4), WEIGHTS)},
        lambda F, x, *affine, statistics: F.batch_norm(x, *map(x.new_tensor, statistics), *affine),
    ),
    *(
        (
            reference.activation,
            [3 * TABLE],
            {"kind": kind},
            lambda F, x, kind: F.gelu(x, approximate="tanh") if kind == "gelu_tanh" else getattr(F, kind)(x),
        )
        for kind in reference.ACTIVATIONS
    ),
    (reference.softmax, [IMAGES], {"dim": 1}, "softmax"),
    (reference.log_softmax, [IMAGES], {"dim": 2}, "log_softmax"),
    *(
        (
            reference.pointwise_loss,
            [rng.uniform(0.1, 0.9, (5, 4))],
            {"kind": kind, "target": SHARES, "reduction": reduction, **more},
            lambda F, x, kind, name=name, **options: getattr(F, name)(x, **options),
        )
        for kind, name, more in [
            (
                "bce_with_logits",
                "binary_cross_entropy_with_logits",
                {"weight": SHARES, "pos_weight": WEIGHTS},
            ),
            ("bce", "binary_cross_entropy", {"weight": WEIGHTS}),
            ("mse", "mse_loss", {}),
            ("l1", "l1_loss", {}),
        ]
        for reduction in ("none", "mean", "sum")
    ),
    *(
        (
            reference.class_loss,
            [TABLE],
            {"target": LABELS, "weight": WEIGHTS, "reduction": reduction, **more},
            lambda F, x, softmax=True, **options: (F.cross_entropy if softmax else F.nll_loss)(x, **options),
        )
        for more in ({"label_smoothing": 0.2}, {"softmax": False})
        for reduction in ("none", "mean", "sum")
    ),
]
each_case = pytest.mark.parametrize(("function", "arrays", "options", "counterpart"), CASES)


@each_case
def test_gradients_match_finite_differences(function, arrays, options, counterpart):
    random = np.random.default_rng(1).standard_normal
    result, backward = function(*arrays, **options)
    upstream = random(np.shape(result))
    for index, (array, grad) in enumerate(zip(arrays, backward(upstream), strict=True)):
        for step in 1e-6 * random((4, *array.shape)):
            ahead, behind = (
                function(*arrays[:index], moved, *arrays[index + 1 :], **options)[0]
                for moved in (array + step, array - step)
            )
            assert np.sum(grad * step) == pytest.approx(np.sum(upstream * (ahead - behind)) / 2, 1e-6, 1e-13)


@each_case
def test_values_match_pytorch(function, arrays, options, counterpart):
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(array) for array in arrays]
    keywords = {key: torch.tensor(v) if isinstance(v, np.ndarray) else v for key, v in options.items()}
    if isinstance(counterpart, str):
        expected = getattr(torch.nn.functional, counterpart)(*tensors, **keywords)
    else:
        expected = counterpart(torch.nn.functional, *tensors, **keywords)
    np.testing.assert_allclose(function(*arrays, **options)[0], expected.numpy(), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"amsgrad": True, "betas": (0.8, 0.5)}),
        ("AdamW", {"maximize": True}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_optimizers_match_pytorch(name, options):
    torch = pytest.importorskip("torch")
    options = {"lr": 0.1, "weight_decay": 0.3, **options}
    theirs, ours, state = torch.tensor(WEIGHTS), WEIGHTS, {}
    optimizer = getattr(torch.optim, name)([theirs], **options)
    if name == "AdamW":
        name, options["decoupled"] = "Adam", True
    for grad in TABLE:
        theirs.grad = torch.tensor(grad)
        optimizer.step()
        ours = getattr(reference, name.lower())(ours, grad, state, **options)
    np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-10)


def test_warp_by_half_a_pixel_averages_neighbours():
    moved = reference.warp(np.array([[[[2, 4, 8]]]]), [[[1, 0, 0.5], [0, 1, 0]]], 1, 4, [10], [1])
    assert moved.tolist() == [[[[31, 61, 41, 1]]]]
