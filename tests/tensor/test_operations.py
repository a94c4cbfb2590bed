"""Every operation, written once as an expression: checked by finite differences, and against PyTorch."""

import numpy as np
import pytest

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# p is positive and u is in (-1, 1). i is a (2, 2, 3) tensor of indices below 3, and L is the library.
SHAPES = {
    "x": (3, 4, 5), "y": (3, 4, 5), "p": (3, 4, 5), "u": (3, 4, 5), "c": (4, 1), "s": (), "v": (5,),
    "m": (5, 2), "g": (2, 3, 4, 5),
}  # fmt: skip

DIFFERENTIABLE = """
x + y; x + c; s + x; x - c; 2 - x; x * y; c * x; x * x; 3 * x; x / p; c / p; 2 / p; x / 3; -x; +x; s * s
x ** 2; x ** 3; x ** 1; x ** 0; p ** 0.5; p ** -1.5; p ** x; p ** s; 2 ** x; x % p; x % 0.7; x // p; x + x
x.add(c, alpha=2); x.sub(y, alpha=-3); x.div(p, rounding_mode="trunc"); x.div(p, rounding_mode="floor")
x.addcmul(y, c, value=0.5); x.addcdiv(y, p, value=2); x.lerp(y, 0.3); L.atan2(x, y); L.maximum(x, c)
L.minimum(x, y); L.max(x, y); L.min(x, c); x.clamp(-0.5, 0.5); x.clamp(min=0); x.clamp(max=c)
x.clip(c, c + 1); L.where(x > 0, y, c); L.where(x > y, x, 0.5); x.where(y < 0, c); x.masked_fill(c > 0, 2.0)
x.masked_fill(y > 0, s); x.abs(); x.square(); x.relu(); x.sign(); x.sgn() + x; x.floor(); x.ceil(); x.trunc()
x.round(); x.round(decimals=1); p.reciprocal(); p.sqrt(); p.rsqrt(); x.exp(); x.expm1(); p.log(); p.log2()
p.log10(); p.log1p(); x.sin(); x.cos(); u.tan(); u.asin(); u.acos(); x.atan(); x.sinh(); x.cosh(); x.tanh()
x.sigmoid(); x.nan_to_num(); s.relu(); s.sigmoid(); v.tanh(); g.relu(); g[None].sigmoid(); g[None] + g[None]
c + c; (x + y).relu() + x; x.softmax(1); x.log_softmax(-1); v.softmax(0); s.softmax(0); x @ m; x @ v; v @ m
v @ v; c.T @ x; c[:, 0] @ x; x @ y.mT; g @ x.mT; g[:, :1] @ x.mT; m.T @ m; v.dot(v); m.t().mm(m)
x.bmm(y.transpose(1, 2)); x[0].mv(v); L.outer(v, c[:, 0]); x[:0] @ m; x[..., :0] @ m[:0]; x.sum(); x.sum(1)
x.sum((0, 2), keepdim=True); x.sum(axis=-1, keepdims=True); s.sum(); s.sum(0); x[:0].sum(0); x.mean()
x.mean(0); x.mean([-1, 0]); g.mean((2, 3)); g.mean((-1, -2), keepdim=True); g.mean((0, 2, 3)); x.var()
x.var(1); x.var((0, 1), unbiased=False); x.var(False); x.std(); x.std(2, keepdim=True, correction=2); v.prod()
x.prod(1); x.prod(-1, True); x.norm(); x.norm(1); x.norm(dim=1); x.norm(3, (0, 2), True)
x.norm(float("inf"), 1); x.norm(-float("inf")); x.norm("fro"); x.logsumexp(1); x.logsumexp((0, 2), True)
x.amax(); x.amax(1); x.amin((0, 1), True); x.max(); x.min(); x.max(1).values; x.min(-1, True)[0]; s.max(0)[0]
x.cumsum(1); x.cumsum(-1); s.cumsum(0); x.sort(1).values; x.sort(descending=True)[0]; x.topk(2)[0]
s.sort()[0]; x.topk(3, 1, False)[0]; g.flatten().topk(7)[0]; g.flatten().topk(7, largest=False)[0]; x.median()
x.median(1)[0]; x.view(12, 5); x.view(-1); x.reshape((5, -1)); x.permute(2, 0, 1).reshape(5, 12)
x.permute(1, 0, 2).flatten(); x.flatten(1); x.flatten(0, 1); s.flatten(); x.view_as(y.mT)
x.unflatten(1, (2, 2)); c.squeeze(); c.squeeze(0); x.unsqueeze(-1); x.unsqueeze(1); s.unsqueeze(0)
x.transpose(0, -1); m.t(); m.T; x.movedim(0, 2); v.t(); c.expand(2, -1, 3); c.expand_as(x); s.expand(2, 2)
c.repeat(2, 2, 3); x.tile((2,)); x.flip(0, 2); x.flip([1]); x.roll(2); x.roll((1, -7), (0, 2))
x.narrow(2, 1, 3); x.select(1, -1); x.mT.contiguous(); x.clone(); x.double()
g.contiguous(memory_format=L.channels_last).reshape(2, -1); x.split(2, 2)[2]; x.split([1, 3], 1)[1]
x.chunk(2)[1]; sum(x.unbind(1)); sum(row * row for row in x); L.cat([x, y]); L.cat((x, y[:, :2], x), 1)
L.cat([L.tensor([]), x], -1); L.stack([x, y]); L.stack([x, y, x], -1); L.stack([s, s * 2])
L.vstack([v, x[0]]); L.hstack([v, v]); L.column_stack([v, m]); L.meshgrid(v, c[:, 0], indexing="xy")[0]
x.tril(); x.triu(1); L.meshgrid(v, c[:, 0], indexing="ij")[1]; v.diag(1); m.diag(-1)
x.repeat_interleave(2, 1); v.repeat_interleave(2); x[1]; x[-1, 2, 3]; x[:, 1:3, ::2]; x[..., None, 1]; x[None]
x[[0, 0, 2]]; x[:, [1, 1], [4, 4]]; x[0, :, [1, 2]]; x[[0, 1], :, [2, 2]]; x[x > 0]; x[y[:, :, 0] > 0]
x[:, c[:, 0] > 0]; x[..., v > 0]; x[i]; x[i[0, 0, 0]]; x[[]]; x[..., i[0]]; x[i[0], 1:, None]
x[np.array([2, 0])]; x[np.int64(1)]; x[True]; x[: i[0, 0, 0]]; x[()]; s[None]; x.gather(0, i); x.gather(-1, i)
x.index_select(1, i[0, 0]); x.masked_select(c > 0); x.scatter(2, i, 1.5)
x.scatter(2, y.argsort(2)[:2], y[:2]); x.scatter_add(1, i, y[:2, :2, :3])
x[:, 1] * x[:, 2] + x.sum(1) + x[:, 1]; x.clone().add_(c); x.clone().mul_(y); x.clone().relu_()
x.clone().exp_().add(1); x.clone().clamp_(-1, 0.5); x.clone().copy_(c); x.clone().fill_(s)
x.clone().zero_() + y; x.clone().masked_fill_(y > 0, 1); p.clone().pow_(2)
x.clone().scatter_(2, y.argsort(2), y); x.clone().addcmul_(y, y); x.clone().div_(p); x.clone()[1].sub_(v)
put(x, 1, v); put(x, (..., 2), s); put(x, y > 0, s); put(x, ([2, 0], 1), y[:2, 0]); put(x, 0, y[:1])
put(x, 2, 0); put(x, (0, slice(None), [1, 3]), y[0, :, :2]); scale_row(x, v); scale_row(x * y, s)
g.flatten().repeat(3, 2)[[2, 0, 2]]; x.index_add(1, i[0, 0], y[:, 1:]); x.clone().unsqueeze_(1).mul_(v)
c.clone().squeeze_(); L.linalg.norm(x); L.linalg.norm(x, 1, -1); L.linalg.vector_norm(x, 3)
"""

DISCRETE = """
x == x; x != y; x < c; x <= 0; 0.5 > x; x >= s; (x > 0) & (y > 0); (x > 0) | (c > 0); (x > 0) ^ True; ~(x > 0)
i & 1; i << 2; 8 >> i; ~i; i // 2; -i % 2; i / 2; i ** 2; i * 0.5; i.sqrt(); i.sum(); i.prod(1); i.cumsum(0)
(x > 0).sum(); i.relu(); i.sigmoid(); i.round(); i.floor(); (-i).div(2, rounding_mode="trunc")
i.clamp(0.5, 1.5); x.logical_and(y > 0); L.logical_or(i, i); x.logical_not(); x.isnan(); (1 / i).isinf()
(1 / i).isfinite(); x.argmax(); x.argmax(1); x.argmin(-1, keepdim=True); x.argmax(keepdim=True)
x.max(0).indices; i.max(1).indices; i.argsort(dim=1, stable=True)
i.argsort(dim=2, descending=True, stable=True); x.topk(2, 0).indices; s.argmax(); x.median(2).indices
(x > 1).any(); (x > -1).all(1); x.count_nonzero(); i.count_nonzero(1); i.nonzero()
i.nonzero(as_tuple=True)[1]; L.where(i > 0)[2]; i.unique(); i.unique(return_counts=True)[1]
i[0].unique(dim=1); i.unique(return_inverse=True)[1]; i.flatten().bincount(minlength=5)
i[0, 0].bincount(v.detach()[:3]); x.long(); x.bool(); x.to(L.int32); i.type(L.FloatTensor); i.type_as(x)
x.isclose(x + 1e-9); i.to(x); i[0] @ i[0].T; L.heaviside(i - 1, i); L.zeros_like(i)
L.ones_like(x, dtype=L.int8); L.full_like(i, 2.5); x.new_zeros(2, 3); i.new_tensor([1.5]); L.arange(5)
L.arange(1, 2, 0.1); L.arange(5, 0, -2); L.arange(3.0); L.arange(0, 0); L.linspace(-1, 1, 7); L.eye(2, 3)
L.full((2,), 7); L.full((2,), True); L.full((), 1.5); L.zeros(2, 0); L.ones(size=(2,)); L.tensor([1, 2.5])
L.tensor([[1], [2]]); L.tensor(True); L.tensor([]); L.tensor(np.ones(2)); L.tensor([np.float64(1)])
L.tensor([i.sum(), i.max()]); L.tensor(range(3)); L.Tensor([1, 2]); L.LongTensor([1, 2])
L.as_tensor([1, 2], dtype=L.double); L.cat([i, x[:2, :2, :3]]); L.where(i > 0, 1, 0); L.where(i > 0, 1.0, i)
x.sum(dtype=L.float64); x.scatter_add(1, i, y); i.mean(dtype=L.float32)
"""


def expressions(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def put(x, key, value):
    result = x.clone()
    result[key] = value
    return result


def scale_row(x, factor):
    """Writes through one view, and reads through the base and through a view made earlier."""
    result = x.clone()
    earlier = result[1:, 2]
    result[1] += factor
    result[2] *= 3
    return result.sum(1)[1:] * earlier


def draw(expression, dtype, seed):
    random = np.random.default_rng(seed)
    used = compile(expression, "", "eval").co_names
    arrays = {name: random.standard_normal(shape) for name, shape in SHAPES.items() if name in used}
    for name, limit in (("p", lambda a: np.abs(a) + 0.5), ("u", lambda a: 0.9 * np.tanh(a))):
        if name in arrays:
            arrays[name] = limit(arrays[name])
    return {name: np.asarray(array, dtype) for name, array in arrays.items()}


def evaluate(library, expression, arrays):
    leaves = {name: library.tensor(array, requires_grad=True) for name, array in arrays.items()}
    index = library.tensor(np.random.default_rng(7).integers(0, 3, (2, 2, 3)))
    names = {"L": library, "np": np, "i": index, "put": put, "scale_row": scale_row}
    return eval(expression, names | leaves), leaves


def differentiate(library, expression, arrays):
    """The result, a random upstream gradient, and the gradients of the operands."""
    result, leaves = evaluate(library, expression, arrays)
    values = result.detach().numpy()
    upstream = np.random.default_rng(1).standard_normal(values.shape).astype(values.dtype)
    result.backward(library.tensor(upstream))
    grads = {name: np.zeros(x.shape) if x.grad is None else x.grad.numpy() for name, x in leaves.items()}
    return values, upstream, grads


@pytest.mark.parametrize("expression", expressions(DIFFERENTIABLE))
def test_gradient_matches_finite_differences(expression):
    arrays = draw(expression, np.float64, 0)
    _, upstream, grads = differentiate(rl, expression, arrays)
    step, random = 1e-6, np.random.default_rng(2)
    for name, array in arrays.items():
        direction = random.standard_normal(array.shape)
        ahead, behind = (
            evaluate(rl, expression, arrays | {name: array + sign * step * direction})[0].detach().numpy()
            for sign in (1, -1)
        )
        slope = ((ahead - behind) * upstream).sum() / (2 * step)
        assert grads[name].shape == array.shape
        assert (grads[name] * direction).sum() == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("expression", expressions(DIFFERENTIABLE))
def test_values_and_gradients_match_pytorch(expression):
    torch = pytest.importorskip("torch")
    for seed, (dtype, tolerance) in enumerate([(np.float64, 1e-11), (np.float32, 1e-5), (np.float32, 1e-5)]):
        arrays = draw(expression, dtype, seed)
        values, _, grads = differentiate(rl, expression, arrays)
        if "//" in expression:  # PyTorch has no gradient for it
            expected, expected_grads = evaluate(torch, expression, arrays)[0].detach().numpy(), {}
        else:
            expected, _, expected_grads = differentiate(torch, expression, arrays)
        np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance, strict=True)
        for name, grad in expected_grads.items():
            np.testing.assert_allclose(grads[name], grad, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("expression", expressions(DISCRETE))
def test_values_and_dtypes_match_pytorch(expression):
    torch = pytest.importorskip("torch")
    arrays = draw(expression, np.float32, 3)
    ours, theirs = (evaluate(library, expression, arrays)[0] for library in (rl, torch))
    assert ours.requires_grad == theirs.requires_grad
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-6, 1e-7, strict=True)


KINKS = """
x.abs(); x.relu(); x.clamp(0, 1); x.clamp(min=0); x.clamp(max=1); L.maximum(x, y); L.minimum(x, y); x.max()
x.min(); x.amax(1); x.max(1)[0]; x.min(0)[0]; x.prod(); x.prod(1); x.prod(0); x ** 2; x ** 0
x.abs() ** y.abs(); x.abs().sqrt(); (x * 0).norm(); x.norm(1); x.norm(float("inf")); (x * 0).std(); x.sign()
x.log(); x / y; x[:1, :1].var(); x.clamp(min=y); (x / y).max(); (x / y).nan_to_num(); x.log().logsumexp(1)
x.log().relu(); x.log().sort(dim=1, stable=True)[0]
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("expression", expressions(KINKS))
def test_ties_kinks_and_poles_match_pytorch(expression, dtype):
    torch = pytest.importorskip("torch")
    arrays = {
        "x": np.array([[0, 1, 1, 0], [2, 2, -1, 0], [1, -2, 2, 1]], dtype),
        "y": np.array([[0, 1, 2, 2], [2, 0, -1, 1], [3, 1, 1, 1]], dtype),
    }
    values, _, grads = differentiate(rl, expression, arrays)
    expected, _, expected_grads = differentiate(torch, expression, arrays)
    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-6)
    for name, grad in expected_grads.items():
        np.testing.assert_allclose(grads[name], grad, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("operator", ["+", "*", "/", "<", "**"])
def test_type_promotion_matches_pytorch(operator):
    torch = pytest.importorskip("torch")
    dtypes = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
    operands = [np.ones(shape, dtype) for dtype in dtypes for shape in ((), (2, 2))]
    for a in operands:
        for b in [*operands, True, 2, 2.5, np.float64(2), np.int32(2)]:
            if operator == "**" and a.dtype == bool:
                continue
            ours, theirs = (
                eval(f"a {operator} b", {"a": L.tensor(a), "b": L.tensor(b) if type(b) is np.ndarray else b})
                for L in (rl, torch)
            )
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), strict=True, err_msg=f"{a!r}, {b!r}")
