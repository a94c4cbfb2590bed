"""Views, in-place writes, and the versions that keep a gradient from being silently wrong."""

import numpy as np
import pytest

import rushlight as rl

VIEWS = [
    "x.view(-1)", "x.reshape(3, 2)", "x.flatten()", "x.T", "x[0]", "x[0, 0]", "x[:, :1]", "x.unsqueeze(0)",
    "x.split(1)[0]", "x.detach()", "x.data", "x.expand(1, 2, 3)", "x.contiguous()", "x.float()",
    "rl.as_tensor(x.numpy())", "rl.from_dlpack(x)",
]  # fmt: skip
COPIES = [
    "x.clone()", "x[[0]]", "x[x == 0]", "x.T.reshape(-1)", "x.flip(0)", "x.repeat(1, 1)", "rl.cat([x])",
    "x.to(copy=True)", "rl.tensor(x)", "x.sum(())", "x + 0", "x ** 1", "x.amax(0)", "x.max(0).values",
]  # fmt: skip
WRITES = [
    "w.add_(1)", "w.mul_(2)", "w.zero_()", "w.fill_(5)", "w.copy_(rl.zeros(2, 2))", "w.uniform_(5, 6)",
    "w.normal_()", "w.clamp_(max=0.5)", "w.__setitem__(0, 7)", "w.__setitem__(w > 0, 7)", "w.data.sub_(1)",
    "w[0].neg_()", "w.T.pow_(3)", "w.scatter_(0, rl.tensor([[0, 0]]), 9)", "w.bernoulli_()",
]  # fmt: skip


@pytest.mark.parametrize("expression", VIEWS + COPIES)
def test_what_shares_memory(expression):
    x = rl.zeros(2, 3)
    eval(expression).add_(1)
    assert x[0, 0].item() == (expression in VIEWS)


@pytest.mark.parametrize("write", WRITES)
def test_a_changed_operand_makes_backward_raise(write):
    w, x = rl.full((2, 2), 2.0, requires_grad=True), rl.ones(2, 2, requires_grad=True)
    loss = (w * x).sum()
    with rl.no_grad():
        eval(write)
    with pytest.raises(RuntimeError, match="in-place"):
        loss.backward()


@pytest.mark.parametrize("write", WRITES)
def test_a_deferred_result_does_not_see_a_later_write(write):
    w = rl.full((2, 2), 2.0)
    pending = (w + w).relu()
    eval(write)
    assert pending.tolist() == [[4, 4], [4, 4]]


def test_a_changed_result_or_index_never_gives_a_wrong_gradient():
    x = rl.zeros(2, requires_grad=True)
    y = x.exp()
    y += 1
    y.sum().backward()
    assert x.grad.tolist() == [1, 1]
    y, index = x.exp(), rl.tensor([0])
    y.detach().add_(1)
    picked = x[index]
    index += 1
    for result in (y.sum(), picked):
        with pytest.raises(RuntimeError, match="in-place"):
            result.backward()


def test_an_operand_that_backward_does_not_read_may_change():
    x, factor = rl.ones(2, requires_grad=True), rl.tensor([2.0, 3.0])
    states = rl.zeros(3, 2)
    states[0] = x
    for step in (1, 2):
        states[step] = states[step - 1] * factor
    states.sum().backward()
    assert x.grad.tolist() == [7, 13]


def test_a_leaf_changes_only_without_tracking():
    w = rl.ones(2, requires_grad=True)
    for write in (lambda: w.add_(1), lambda: w[0].zero_(), lambda: w.__setitem__(0, 1.0)):
        with pytest.raises(RuntimeError, match="no_grad"):
            write()
    (w * w).sum().backward()
    same = w
    with rl.no_grad():
        w -= 0.25 * w.grad
    w.data -= 0.125 * w.grad.data
    w.grad.zero_()
    assert w is same and w.is_leaf and w.requires_grad
    assert (w.tolist(), w.grad.tolist()) == ([0.25, 0.25], [0, 0])


def test_assigning_data_shares_the_new_memory():
    w, new = rl.ones(2, requires_grad=True), rl.zeros(3)
    w.sum().backward()
    w.data = new
    new += 2
    (w * w).sum().backward()
    assert w.grad.tolist() == [4, 4, 4]


def test_an_accumulator_picks_up_history():
    x, total = rl.ones(2, 2, requires_grad=True), rl.zeros(2, 2)
    for factor in (1, 2):
        total += x * factor
    total *= total
    total.sum().backward()
    assert x.grad.tolist() == [[18, 18], [18, 18]]


def test_overlapping_assignment_reads_before_it_writes():
    x = rl.arange(5.0)
    x[1:] = x[:-1]
    x[rl.tensor([False, True, True, True, True])] = x[:-1]
    x[1:] += x[:-1]
    assert x.tolist() == [0, 0, 0, 1, 3]


def test_a_reshaped_channels_last_tensor_keeps_logical_order_and_refuses_writes():
    x = rl.nn.functional.conv2d(rl.arange(24.0).view(1, 2, 3, 4), rl.eye(2).view(2, 2, 1, 1))
    assert not x.is_contiguous() and x.is_contiguous(rl.channels_last)
    for flat in (x.view(-1), x.flatten(), x.reshape(24)):
        assert flat.tolist() == list(range(24))
        with pytest.raises(RuntimeError, match="channels-last"):
            flat.zero_()
    assert rl.ones(2, 3, 4, 5).permute(0, 3, 1, 2).flatten(1).zero_().sum() == 0  # PyTorch copies this too


@pytest.mark.parametrize(
    "write",
    ["x.add_(0.5)", "x.div_(2)", "x.sqrt_()", "x.add_(rl.ones(2, 2).long())", "x.pow_(rl.ones(2, 2).long())",
     "x.copy_(rl.ones(3))", "x.expand(2, 2).add_(1)", "x.uniform_()", "x.fill_(x)"],
)  # fmt: skip
def test_a_refused_write_changes_nothing(write):
    x = rl.tensor([1, 2])
    with pytest.raises(ValueError):
        eval(write)
    assert x.tolist() == [1, 2]


def test_numpy_shares_memory_both_ways():
    array = np.ones((2, 2), np.float32)
    x = rl.from_numpy(array)
    before = x.relu()
    array += 1
    x *= 2
    assert array[0, 0] == x[0, 0] == 4 and before[0, 0] == 1
    y = rl.ones(2, 2)
    before = y.relu()
    y.numpy()[0] = 5
    assert y[0, 0] == 5 and before[0, 0] == 1


@pytest.mark.parametrize("side", [3, 40])
@pytest.mark.parametrize("dtype", [rl.float32, rl.int32])
@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x.sum(1),
        lambda x: x.amax(0),
        lambda x: x.argsort(1),
        lambda x: x.cumsum(1),
        lambda x: x[:, rl.tensor([1, 0])],
        lambda x: rl.cat([x, x]),
        lambda x: rl.stack([x, x], 1),
        lambda x: rl.nn.functional.pad(x, (1, 1)),
    ],
)
def test_a_write_reaches_the_result_of_a_permuted_input_through_flatten(compute, dtype, side):
    result = compute(rl.ones(side, side + 1, side + 2, dtype=dtype).permute(2, 1, 0))
    result.flatten().fill_(7)
    assert (result == 7).all()
