import gc
import threading

import numpy as np
import pytest

import rushlight as rl
from rushlight._autograd.modes import record


def leaf(data):
    return rl.tensor(data, dtype=rl.float32, requires_grad=True)


def test_textbook_gradients():
    x1, x2 = leaf(3), leaf(2)
    (x1 * x2**2).backward()
    assert (x1.grad.item(), x2.grad.item()) == (4, 12)
    w = leaf(0)
    ((w - 2) ** 2).backward()
    assert w.grad == -4
    a, b = leaf(3), leaf(5)
    ((a * b) ** 2).backward()
    assert a.grad == 2 * 3 * 5**2


def test_textbook_logistic_loss():
    w, b = leaf([2, 1]), leaf(0.5)
    (-rl.sigmoid(w @ rl.tensor([-2.0, 3.0]) + b).log()).backward()
    assert w.grad.tolist() == pytest.approx([1.244919, -1.867378], abs=1e-6)
    assert b.grad.item() == pytest.approx(-0.622459, abs=1e-6)


def test_textbook_step_functions():
    x = leaf([-2, 0, 3])
    assert rl.heaviside(x).tolist() == [0, 1, 1]
    assert rl.heaviside(x, 0.5).tolist() == [0, 0.5, 1]
    assert rl.sgn(x).tolist() == [-1, 0, 1]
    (rl.heaviside(x) + rl.sgn(x)).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("step", [lambda y: y + 1, rl.relu], ids=["plain", "fused"])
def test_long_chain_runs_backward_and_is_freed(step):
    x = y = leaf([[1]])
    for _ in range(100_000):
        y = step(y)
    y.backward()
    assert x.grad.item() == 1
    del y


def test_tape_has_no_reference_cycles():
    x = leaf([[1, 2], [3, 4]])
    gc.collect()
    gc.disable()
    try:
        y = (x.exp() @ x)[0].softmax(0) * 2
        y[0] = 1
        Square.apply(y).max(0).values.backward()
        del y
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_gradients_accumulate_into_separate_memory():
    a, b = leaf([1, 2]), leaf([3, 4])
    upstream = rl.ones(2)
    (a + b).backward(upstream)
    held = a.grad
    (a * 2).backward(upstream)
    assert a.grad is held
    assert (a.grad.tolist(), b.grad.tolist(), upstream.tolist()) == ([3, 3], [1, 1], [1, 1])


def test_gradient_has_the_dtype_of_its_leaf():
    x = leaf([1, 2])
    (x * np.array([2.0, 3.0])).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (rl.float32, [2, 3])


def test_setting_grad():
    x = leaf([1, 2])
    x.grad = rl.ones(2)
    x.sum().backward()
    assert x.grad.tolist() == [2, 2]
    x.grad = None
    assert x.grad is None
    with pytest.raises(RuntimeError, match="shape"):
        x.grad = rl.ones(3)


def test_second_backward_needs_a_retained_graph():
    x = leaf(2)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad == 8
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_backward_refuses_what_it_cannot_do():
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="not a scalar"):
        x.backward()
    with pytest.raises(RuntimeError, match="shape"):
        x.backward(rl.ones(3))
    with pytest.raises(RuntimeError, match="does not require grad"):
        rl.ones(1).backward()
    with pytest.raises(RuntimeError, match="create_graph"):
        x.sum().backward(create_graph=True)
    with pytest.raises(RuntimeError, match="floating"):
        rl.tensor([1], requires_grad=True)


def test_leaves_and_intermediates():
    x = leaf([1, 2])
    y, z = x * 3, x * 2
    assert x.is_leaf and x.grad_fn is None
    assert not y.is_leaf and y.grad_fn.name() == "MulBackward"
    y.retain_grad()
    (y * z).sum().backward()
    assert y.grad.tolist() == [2, 4] and z.grad is None
    assert y.detach_().is_leaf and not y.requires_grad


def test_hooks_see_and_replace_the_gradient_until_removed():
    x, seen = leaf([1, 2]), []
    y = x * 3
    y.register_hook(seen.append)
    handle = y.register_hook(lambda grad: grad * 10)
    y.sum().backward(retain_graph=True)
    handle.remove()
    y.sum().backward()
    assert [grad.tolist() for grad in seen] == [[1, 1], [1, 1]]
    assert x.grad.tolist() == [33, 33]


def test_no_grad_is_per_thread():
    x, tracked = leaf(1), []
    with rl.no_grad():
        thread = threading.Thread(target=lambda: tracked.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        tracked.append((x * 2).requires_grad)
    assert tracked == [True, False]


def test_grad_function_leaves_grad_alone():
    x, unused = leaf([1, 2]), leaf(1)
    y = x * x
    by_x, by_y = rl.autograd.grad([y.sum(), 2 * y], [x, y], [None, rl.ones(2)], retain_graph=True)
    assert (by_x.tolist(), by_y.tolist(), x.grad) == ([6, 12], [3, 3], None)
    assert rl.autograd.grad(x.sum(), unused, allow_unused=True) == (None,)
    with pytest.raises(RuntimeError, match="allow_unused"):
        rl.autograd.grad(x.sum(), unused)
    rl.autograd.backward([y.sum(), y[0]])
    assert x.grad.tolist() == [4, 4]


class Square(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return 2 * x * grad


class Parts(rl.autograd.Function):
    @staticmethod
    def forward(ctx, factor, x, y):
        ctx.factor = factor
        return x * factor, (x + y).sum(), x.argmax(), ctx.needs_input_grad

    @staticmethod
    def backward(ctx, scaled, summed, index, needs):
        return None, scaled * ctx.factor + summed, None


def test_function_with_several_outputs_and_plain_arguments():
    x = leaf([1, 2])
    scaled, summed, index, needs = Parts.apply(3, x, rl.ones(2))
    assert needs == (False, True, False) and not index.requires_grad
    summed.backward(retain_graph=True)
    assert x.grad.tolist() == [1, 1]
    (scaled[1] + 10 * summed).backward()
    assert x.grad.tolist() == [11, 14]


def test_function_that_returns_its_input():
    class Reverse(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: grad.neg_())

    x = leaf([1, 2])
    (Reverse.apply(x) * 3 + x).sum().backward()
    assert x.is_leaf and x.grad.tolist() == [-2, -2]


def test_function_guards_what_it_saved():
    x = leaf([1, 2])
    y = Square.apply(x)
    x.data.add_(1)
    with pytest.raises(RuntimeError, match=r"Square.*in-place"):
        y.sum().backward()
    hidden = x * 1
    y = Square.apply(hidden)
    hidden += 100
    y.sum().backward()
    assert x.grad.tolist() == [4, 6]


@pytest.mark.parametrize("returned", [(), (rl.ones(2), rl.ones(2)), rl.ones(3), rl.ones(())], ids=str)
def test_function_with_a_wrong_backward(returned):
    class Wrong(Square):
        backward = staticmethod(lambda ctx, grad: returned)

    with pytest.raises(RuntimeError, match=r"Wrong\.backward"):
        Wrong.apply(leaf([1, 2])).sum().backward()


def test_recording_lists_operations_with_their_arguments():
    x = rl.ones(2, 3)
    with record() as steps:
        Square.apply(2 - x).view(-1, 2).sum(-1).argmax()
    assert [step.name for step in steps] == ["sub", "Square", "view", "sum", "argmax"]
    assert steps[0].options == {"dtype": rl.float32, "other": 2, "reflected": True}
    assert (steps[2].options, steps[3].options) == ({"shape": (-1, 2)}, {"dim": (1,), "keepdim": False})
