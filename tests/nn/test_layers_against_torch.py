"""Layers and losses beside PyTorch's in float64, over random arguments."""

import random

import numpy as np
import pytest

import rushlight as rl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")

SEEDS = range(40)


def assert_close(ours, exact):
    ours, exact = ours.detach().numpy(), exact.detach().numpy()
    assert ours.shape == exact.shape
    scale = np.abs(exact[np.isfinite(exact)]).max(initial=1.0)
    np.testing.assert_allclose(ours, exact, rtol=0, atol=2e-5 * scale)


def as_tensors(lib, arrays):
    """Float arrays require gradients, and are float64 for PyTorch."""
    dtype = torch.float64 if lib is torch else rl.float32
    return [
        lib.tensor(a, dtype=dtype, requires_grad=True) if a.dtype.kind == "f" else lib.tensor(a)
        for a in arrays
    ]


def compare(ours, theirs, *arrays):
    """Outputs, and the gradients of inputs and parameters under a random upstream gradient."""
    seen = []
    for lib, function in ((torch, theirs), (rl, ours)):
        inputs = as_tensors(lib, arrays)
        output = function(*inputs)
        upstream = normal(random.Random(0), *output.shape)
        output.backward(lib.tensor(upstream, dtype=output.dtype))
        parameters = list(function.parameters()) if isinstance(function, lib.nn.Module) else []
        seen.append([output, *(t.grad for t in inputs + parameters if t.requires_grad)])
    for exact, found in zip(*seen, strict=True):
        assert_close(found, exact)


def twins(name, *args, **options):
    ours, theirs = getattr(rl.nn, name)(*args, **options), getattr(torch.nn, name)(*args, **options).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.copy_(torch.from_numpy(normal(random.Random(parameter.numel()), *parameter.shape)))
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    return ours, theirs


def normal(draw, *shape):
    return np.random.default_rng(draw.getrandbits(32)).standard_normal(shape, np.float32)


def uniform(draw, *shape):
    return np.random.default_rng(draw.getrandbits(32)).uniform(0.05, 0.95, shape).astype(np.float32)


def size(draw, rank, low, high):
    """As one number, a tuple or a list."""
    each = [draw.randint(low, high) for _ in range(rank)]
    return draw.choice([each[0], tuple(each), each])


def image(draw, rank, channels):
    batch = draw.choice([(), (1,), (3,)])
    return normal(draw, *batch, channels, *(draw.randint(10, 14) for _ in range(rank)))


@pytest.mark.parametrize("seed", range(12))
def test_linear(seed):
    draw = random.Random(seed)
    width = draw.randint(1, 40)
    leading = [draw.randint(1, 5) for _ in range(seed % 4)]
    compare(*twins("Linear", width, draw.randint(1, 40), bias=seed % 3 > 0), normal(draw, *leading, width))


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("seed", SEEDS)
def test_convolution(seed, rank):
    draw = random.Random(seed)
    groups = draw.choice([1, 1, 2, 3])
    channels = groups * draw.randint(1, 5)
    padding = draw.choice(["same", "valid", size(draw, rank, 0, 3), size(draw, rank, 0, 3)])
    stride = 1 if padding == "same" else size(draw, rank, 1, 3)
    arguments = (size(draw, rank, 1, 4), stride, padding, size(draw, rank, 1, 3), groups, seed % 3 > 0)
    ours, theirs = twins(f"Conv{rank}d", channels, groups * draw.randint(1, 5), *arguments)
    assert repr(ours) == repr(theirs).replace("padding=same", "padding='same'").replace("=valid", "='valid'")
    compare(ours, theirs, image(draw, rank, channels))


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("kind", ["Max", "Avg"])
@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed, kind, rank):
    draw = random.Random(seed)
    kernel = size(draw, rank, 1, 4)
    options = {
        "stride": draw.choice([None, size(draw, rank, 1, 4)]),
        "padding": size(draw, rank, 0, int(np.min(kernel)) // 2),
        "ceil_mode": draw.random() < 0.5,
    }
    if kind == "Max":
        options["dilation"] = size(draw, rank, 1, 3)
    else:
        options["count_include_pad"] = draw.random() < 0.5
        options |= {"divisor_override": draw.choice([None, None, 5])} if rank == 2 else {}
    x = image(draw, rank, draw.randint(1, 18))
    ours, theirs = twins(f"{kind}Pool{rank}d", kernel, **options)
    compare(ours, theirs, x)
    function = getattr(rl.nn.functional, f"{kind.lower()}_pool{rank}d")
    compare(lambda x: function(x, kernel, **options), theirs, x)


@pytest.mark.parametrize("output_size", [1, 4, 17, (3,), (2, 5), (None, 3), [7, None], (None, None)])
def test_adaptive_pooling(output_size):
    draw = random.Random(str(output_size))
    for rank in [1, 2] if isinstance(output_size, int) else [len(output_size)]:
        compare(*twins(f"AdaptiveAvgPool{rank}d", output_size), image(draw, rank, 5))


@pytest.mark.parametrize("seed", SEEDS)
def test_batch_norm(seed):
    draw = random.Random(seed)
    spatial = draw.choice([(), (5,), (3, 4)])
    channels = draw.randint(1, 19)
    arguments = (draw.choice([1e-5, 0.1]), draw.choice([0.1, 0.7, None]), seed % 4 > 0, seed % 5 > 0)
    ours, theirs = twins("BatchNorm2d" if len(spatial) == 2 else "BatchNorm1d", channels, *arguments)
    for training in (True, True, False, True):
        compare(ours.train(training), theirs.train(training), normal(draw, 6, channels, *spatial) * 2 + 1)
        for found, exact in zip(ours.buffers(), theirs.buffers(), strict=True):
            assert_close(found, exact)


@pytest.mark.parametrize("shape", [(), (7,), (3, 17), (2, 3, 5), (2, 9, 3, 4), (2, 1, 3, 2, 2)])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ReLU", ()),
        ("LeakyReLU", ()),
        ("LeakyReLU", (-0.5,)),
        ("Sigmoid", ()),
        ("Tanh", ()),
        ("GELU", ()),
        ("GELU", ("tanh",)),
        ("SiLU", ()),
        ("Softmax", (0,)),
        ("Softmax", ()),
        ("LogSoftmax", (-1,)),
        ("LogSoftmax", ()),
        ("Flatten", (0,)),
    ],
)
def test_layers_without_state(name, arguments, shape):
    ours, theirs = twins(name, *arguments)
    assert repr(ours) == repr(theirs)
    compare(ours, theirs, np.asarray(normal(random.Random(1), *shape) * 3))


@pytest.mark.parametrize("amounts", [(1, 2), (0, 3, 2, 1), (-1, 2, 1, -2), (0, 0, 0, 0, 1, 1)])
def test_pad(amounts):
    pads = [lambda x, lib=lib: lib.nn.functional.pad(x, amounts, value=1.5) for lib in (rl, torch)]
    compare(*pads, normal(random.Random(0), 2, 3, 4, 5))


def compare_losses(layer, function, options, x, target):
    """The layer and the function, with the arrays among `options` as each library's tensors."""
    exact = {k: torch.tensor(v).double() if isinstance(v, np.ndarray) else v for k, v in options.items()}

    def theirs(x, y):
        return getattr(torch.nn.functional, function)(x, y, **exact)

    compare(lambda x, y: getattr(rl.nn.functional, function)(x, y, **options), theirs, x, target)
    if layer is not None:
        compare(getattr(rl.nn, layer)(**options), theirs, x, target)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("seed", range(12))
def test_pointwise_losses(seed, reduction):
    draw = random.Random(seed)
    shape = tuple(draw.randint(2, 9) for _ in range(seed % 4))
    x, y, options = normal(draw, *shape) * 4, uniform(draw, *shape), {"reduction": reduction}
    x = np.asarray(x)
    for layer, function in (("MSELoss", "mse_loss"), ("L1Loss", "l1_loss")):
        compare_losses(layer, function, options, x, y)
        compare_losses(None, function, options | {"weight": uniform(draw, *shape)}, x, y)
    options["weight"] = draw.choice([None, uniform(draw, *shape), uniform(draw, *shape[-1:])])
    compare_losses("BCELoss", "binary_cross_entropy", options, uniform(draw, *shape), y)
    options["pos_weight"] = draw.choice([None, uniform(draw), uniform(draw, *shape[-1:])])
    compare_losses("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", options, x, y)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("seed", range(24))
def test_class_losses(seed, reduction):
    draw = random.Random(seed)
    classes = draw.randint(2, 20)
    positions = tuple(draw.randint(2, 6) for _ in range(seed % 4))
    x = normal(draw, *positions[:1], classes, *positions[1:]) * 3
    labels = np.random.default_rng(seed).integers(classes, size=positions)
    options = {"reduction": reduction, "weight": draw.choice([None, uniform(draw, classes)])}
    smoothing = {"label_smoothing": draw.choice([0.0, 0.2])}
    compare_losses("CrossEntropyLoss", "cross_entropy", options | smoothing, x, uniform(draw, *x.shape))
    if positions:
        options["ignore_index"] = labels.flat[0] = draw.choice([-100, classes])
    compare_losses("CrossEntropyLoss", "cross_entropy", options | smoothing, x, labels)
    compare_losses("NLLLoss", "nll_loss", options, x, labels)


@pytest.mark.parametrize("norm_type", [1, 2, 3.5, "inf"])
@pytest.mark.parametrize("max_norm", [0.5, 1000])
def test_clip_grad_norm(max_norm, norm_type):
    arrays = [normal(random.Random(0), *shape) for shape in [(), (5,), (3, 4)]]
    seen = []
    for lib in (rl, torch):
        tensors = as_tensors(lib, arrays)
        sum((tensor * tensor).sum() for tensor in tensors).backward()
        seen.append([lib.nn.utils.clip_grad_norm_(tensors, max_norm, norm_type), *(t.grad for t in tensors)])
    for found, exact in zip(*seen, strict=True):
        assert_close(found, exact)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 2, "std": 0.5}),
        ("trunc_normal_", {"mean": 1, "std": 2}),
        ("trunc_normal_", {"a": 2, "b": 9}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
        ("orthogonal_", {"gain": 3}),
    ],
)
def test_initialisers_draw_from_the_same_distribution(name, options):
    quantiles = []
    for lib in (rl, torch):
        lib.manual_seed(0)
        values = getattr(lib.nn.init, name)(lib.zeros(60, 100, 3, 3), **options).numpy()
        quantiles.append(np.quantile(values, np.linspace(0.05, 0.95, 10)))
    np.testing.assert_allclose(*quantiles, rtol=0, atol=0.06 * values.std())
