"""Random programs of views, in-place writes and fused operations, run here and in PyTorch."""

import random

import numpy as np
import pytest

import rushlight as rl

torch = pytest.importorskip("torch")

# Each works on (4, 4) tensors, and an expression gives one.
EXPRESSIONS = [
    "{a} + {b}", "{a} * {b}", "{a} - 0.5", "{a}.relu()", "{a}.tanh()", "{a}.clone()", "{a} @ {b} / 4",
    "{a}.T", "{a}[:]", "{a}.detach().clone()", "{a}.reshape(2, 8).reshape(4, 4).clone()", "{a}[[0, 0, 3, 1]]",
    "{a}[None].permute(0, 2, 1)[0]", "{a} * {b}[1]", "{a} + {b}.sum(0) / 4", "{a}.softmax(0)",
    "L.cat([{a}[:1], {b}[1:]])", "{a}[2].expand(4, 4) + 0", "L.stack({a}.unbind(1))",
]  # fmt: skip
WRITES = [
    "{a} += {b} * 1", "{a} *= 0.5", "{a}.mul_({b} * 1)", "{a}.relu_()", "{a}[1] = {b}[2] * 2",
    "{a}[:, 2] += 1", "{a}[[0, 2]] = {b}[:2] * 1", "{a}[{b} > 0.1] = 0.25", "{a}[1:3, ::2].tanh_()",
    "{a}.copy_({b} * 1)", "{a}[0].zero_()", "{a}.T[3].sub_({b}[0] * 1)", "{a}.tolist()",
]  # fmt: skip


def program(seed):
    choose = random.Random(seed)
    lines = ["t0 = w * 1", "t1 = v.exp() / 2", "t2 = c"]
    count = len(lines)
    for _ in range(choose.randrange(2, 12)):
        operands = {name: f"t{choose.randrange(count)}" for name in "ab"}
        if choose.random() < 0.4:
            lines.append(choose.choice(WRITES).format(**operands))
        else:
            lines.append(f"t{count} = " + choose.choice(EXPRESSIONS).format(**operands))
            count += 1
    terms = " + ".join(f"(t{index} * u).sum()" for index in choose.sample(range(count), 3))
    return "\n".join([*lines, f"loss = (w + v).sum() + {terms}"])


def run(library, source):
    """The loss, and the gradients or None if backward found a tensor changed."""
    arrays = np.random.default_rng(0).standard_normal((4, 4, 4), np.float32)
    names = {
        name: library.tensor(a, requires_grad=name in "wv") for name, a in zip("wvcu", arrays, strict=True)
    }
    exec(source, {"L": library}, names)
    try:
        names["loss"].backward()
    except RuntimeError as error:
        assert "inplace" in str(error).replace("-", "")
        return names["loss"].item(), None
    return names["loss"].item(), np.stack([names[name].grad.numpy() for name in "wv"])


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_random_programs_match_pytorch(first_seed):
    for seed in range(first_seed, first_seed + 100):
        source = program(seed)
        loss, grads = run(rl, source)
        try:
            expected_loss, expected_grads = run(torch, source)
        except RuntimeError as error:  # PyTorch can take an old view of `c` for a leaf
            assert "leaf" in str(error)
            continue
        assert loss == pytest.approx(expected_loss, rel=1e-4, abs=1e-4), source
        if grads is None:  # a fused activation's gradient reads its input, where PyTorch's reads its result
            assert expected_grads is None or "relu" in source or "tanh" in source, source
        elif expected_grads is not None:
            tolerance = 1e-5 * np.abs(expected_grads).max()
            np.testing.assert_allclose(grads, expected_grads, rtol=0, atol=tolerance, err_msg=source)
