"""Named cases of writes, shared weights and repeated backward passes around deferred results."""

import numpy as np
import pytest

import rushlight as rl
from checks import EPS, assert_within, normal
from rushlight import _native, nn, optim
from rushlight._autograd.modes import record
from rushlight.nn import functional as F

LAYERS = {
    "linear": (lambda: nn.Linear(20, 9, bias=False), (3, 20)),
    "conv": (lambda: nn.Conv2d(16, 16, 3, bias=False), (2, 16, 9, 8)),
    "depthwise": (lambda: nn.Conv2d(5, 5, 3, groups=5, bias=False), (2, 5, 6, 7)),
    "batch norm": (lambda: nn.BatchNorm2d(5).eval(), (2, 5, 6, 7)),
}


def by_optimizer(layer):
    layer.weight.grad = -layer.weight.detach().clone()
    optim.SGD([layer.weight], lr=1).step()


def by_no_grad(layer):
    with rl.no_grad():
        layer.weight *= 2


def by_slices(layer):
    for row in layer.weight.data:
        row *= 2


# Each doubles the weight.
SEEN_WRITES = {
    "optimizer": by_optimizer,
    "no_grad": by_no_grad,
    "slices": by_slices,
    "load_state_dict": lambda layer: layer.load_state_dict({"weight": 2 * layer.weight.data}, strict=False),
    "state_dict": lambda layer: layer.state_dict()["weight"].mul_(2),
    "data": lambda layer: layer.weight.data.mul_(2),
    "new data": lambda layer: setattr(layer.weight, "data", 2 * layer.weight.data),
}
EXPORTS = {
    "numpy": lambda weight: weight.detach().numpy(),
    "asarray": lambda weight: np.asarray(weight.data),
    "view of a view": lambda weight: weight.data[:].numpy()[:].T,
    "dlpack": lambda weight: np.from_dlpack(weight.detach()),
    "memoryview": lambda weight: np.asarray(memoryview(weight.detach().numpy())),
}


@pytest.fixture(params=LAYERS)
def case(request):
    make, shape = LAYERS[request.param]
    rl.manual_seed(0)
    return make(), rl.randn(shape)


@pytest.mark.parametrize("write", SEEN_WRITES)
def test_results_use_the_weights_of_their_call(convolution, case, write):
    layer, x = case
    with rl.no_grad():
        first, unread = layer(x).relu().numpy(), layer(x).relu()
    SEEN_WRITES[write](layer)
    with rl.no_grad():
        np.testing.assert_array_equal(layer(x).relu(), 2 * first)
    np.testing.assert_array_equal(unread, first)


@pytest.mark.parametrize("export", EXPORTS)
def test_writes_through_an_array_that_was_kept(convolution, case, export):
    layer, x = case
    with rl.no_grad():
        first, before = layer(x).numpy(), layer(x)
        array = EXPORTS[export](layer.weight)
        during = layer(x)
        array *= 2
        np.testing.assert_array_equal(layer(x), 2 * first)
        array *= 2
        del array
        np.testing.assert_array_equal(layer(x), 4 * first)
    np.testing.assert_array_equal(before, first)
    np.testing.assert_array_equal(during, first)


@pytest.mark.parametrize("wrap", [lambda array: array, rl.from_numpy])
def test_a_reused_input_buffer(case, wrap):
    layer, x = case
    buffer = x.numpy().copy()
    result = layer(wrap(buffer)).relu()
    buffer[...] = 0
    assert_within(result.detach(), layer(x).relu().detach(), 128 * EPS * abs(x).max().item())


@pytest.mark.parametrize("write", SEEN_WRITES)
def test_a_write_before_backward_gives_the_original_gradient_or_an_error(case, write):
    layer, x = case
    x.requires_grad_()
    layer(x).tanh().sum().backward()
    original, x.grad = x.grad.numpy(), None
    loss = layer(x).tanh().sum()
    SEEN_WRITES[write](layer)
    try:
        loss.backward()
    except RuntimeError as error:
        assert "in-place" in str(error)
        assert x.grad is None
    else:
        np.testing.assert_array_equal(x.grad, original)


def test_views_of_one_weight_do_not_share_a_cache(convolution):
    rng = np.random.default_rng(0)
    rows, images = rl.tensor(normal(rng, 9, 16)), rl.tensor(normal(rng, 2, 16, 8, 8))
    matrix, filters = rl.tensor(normal(rng, 16, 16)), rl.tensor(normal(rng, 16, 16, 3, 3))
    views = [lambda w: w, lambda w: w.transpose(0, 1), lambda w: w[:8], lambda w: w[8:], lambda w: w[::2]]
    for function, x, weight in [(F.linear, rows, matrix), (F.conv2d, images, filters)]:
        results = [function(x, view(weight)) for view in views]
        for view, result in zip(views, results, strict=True):
            assert_within(result, function(x, view(weight).clone()), 128 * EPS * 50)


def test_a_cache_survives_a_change_of_instruction_set(instruction_set):
    rl.manual_seed(0)
    model, x = nn.Sequential(nn.Conv2d(16, 20, 3), nn.Flatten(), nn.Linear(720, 40)), rl.randn(9, 16, 8, 8)
    with rl.no_grad():
        first = model(x).numpy()
        _native.use_instruction_set(_native.instruction_sets()[0])
        assert_within(model(x), first, 128 * EPS * abs(first).max())


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("write", [lambda y: y.mul_(3), lambda y: y[:1].mul_(3)], ids=["whole", "view"])
def test_retain_grad_follows_a_tensor_through_a_write(shared, write):
    y = rl.ones(2, requires_grad=True) * 2
    y.retain_grad()
    if shared:
        y.detach()
    y.sum().backward(retain_graph=True)
    write(y)
    y.sum().backward()
    assert y.grad.tolist() == [2, 2]


def test_reading_an_intermediate_does_not_change_a_dropout_mask():
    def result(read):
        rl.manual_seed(0)
        x = rl.randn(2, 3, 4, 5)
        y = F.conv2d(x, rl.ones(3, 3, 1, 1))
        if read:
            y.tolist()
        return F.dropout(x + y).numpy() == 0

    np.testing.assert_array_equal(result(True), result(False))


def pool_after_backward(y, z, weight):
    F.conv2d(z, weight).sum().backward(retain_graph=True)
    F.avg_pool2d(z, 2).square().sum().backward()


def inner_then_outer(y, z, weight):
    pooled = F.max_pool2d(z, 2)
    z.sum().backward(retain_graph=True)
    pooled.square().sum().backward()


def from_an_unread_maximum(y, z, weight):
    pooled = F.max_pool2d(z, 2)
    pooled.backward(rl.ones(pooled.shape))


def added_to_itself(y, z, weight):
    ((z + z).tanh() + (y + y)).square().sum().backward()


@pytest.mark.parametrize(
    "use", [pool_after_backward, inner_then_outer, from_an_unread_maximum, added_to_itself]
)
@pytest.mark.parametrize("retain", [False, True])
def test_gradients_of_a_fused_chain_are_those_of_single_steps(use, retain):
    def gradients():
        rl.manual_seed(0)
        x, weight = rl.randn(3, 4, 6, 6, requires_grad=True), rl.randn(2, 4, 3, 3)
        y = nn.BatchNorm2d(4)(x)
        if retain:
            y.retain_grad()
        use(y, y.relu(), weight)
        return [tensor.grad.numpy() for tensor in (x, y)[: 1 + retain]]

    with record():
        expected = gradients()
    for fused, single in zip(gradients(), expected, strict=True):
        assert_within(fused, single, 128 * EPS * (10 + abs(single).max()))


@pytest.mark.parametrize("differentiate", [True, False])
def test_a_chain_of_100_000_operations(differentiate):
    y = x = rl.ones(2, requires_grad=True)
    for _ in range(25_000):
        y = F.relu(y * 1).view(1, 2).sum(0)
    assert y.tolist() == [1, 1]
    if differentiate:
        y.sum().backward()
        assert x.grad.tolist() == [1, 1]
    del y
