"""How tensors meet Python, NumPy and other libraries, and what bad arguments get."""

import copy
import pickle
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_python_conversions():
    x = rl.tensor([[2.5]])
    assert (float(x), int(x), bool(x), len(x), x.tolist()) == (2.5, 2, True, 1, [[2.5]])
    assert f"{x[0, 0]:.2f} {rl.tensor(3):>3d} {x}" == "2.50   3 tensor([[2.5000]])"
    assert "abc"[rl.tensor(1)] == "b"
    assert 2.5 in x and x in {x} and x not in [None, "text"]
    assert x.size() == x.shape == rl.Size([1, 1]) and x.size(-1) == x.size().numel() == 1


def test_sizes_and_memory():
    x = rl.Tensor(2, 3)
    assert rl.Tensor(x.size()).shape == (2, 3) and x.T.stride() == (1, 3)
    address = x.data_ptr()
    x += rl.ones(2, 3, requires_grad=True)
    assert x[1].data_ptr() == address + 3 * x.element_size()


def test_repr():
    x = rl.tensor([1.0, 2.0], requires_grad=True)
    assert repr(x) == "tensor([1., 2.], requires_grad=True)"
    assert repr(x / 3) == "tensor([0.3333, 0.6667], grad_fn=<DivBackward>)"
    assert repr(rl.eye(2, dtype=rl.uint8)) == "tensor([[1, 0],\n        [0, 1]], dtype=uint8)"
    assert repr(rl.zeros(0, 3)) == "tensor([], size=(0, 3))"


def test_numpy_operands_on_either_side():
    x, array = rl.ones(2, requires_grad=True), np.full(2, 3, np.float32)
    for result in (array * x, x * array, np.float64(3) * x, x * np.int64(3), np.diag(array) @ x):
        assert (type(result), result.dtype, result.tolist()) == (rl.Tensor, rl.float32, [3, 3])
        assert result.requires_grad
    assert (array > x).tolist() == [True, True]
    assert rl.sum(array, axis=0) == 6 and rl.sgn(array).tolist() == [1, 1]


def test_small_integers_compare_with_any_number():
    pixels = rl.tensor([0, 255], dtype=rl.uint8)
    assert (pixels < 256).all() and (pixels > -1).all()
    assert (pixels / 255).tolist() == [0, 1]


@pytest.mark.parametrize(
    "awkward",
    [
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    ],
    ids=["flipped", "fortran", "big-endian", "unaligned and read-only"],
)
def test_from_numpy_takes_any_layout(awkward):
    clean = np.arange(-5, 7, dtype=np.float32).reshape(3, 4)
    x = rl.from_numpy(awkward(clean))
    assert x.dtype == rl.float32
    assert (x.relu() @ (x + x).T).tolist() == (np.maximum(clean, 0) @ (2 * clean).T).tolist()
    assert x.view(-1).tolist() == list(range(-5, 7))


def test_array_protocol():
    x = rl.ones(2)
    np.array(x)[0] = 5
    np.asarray(x)[1] = 7
    assert x.tolist() == [1, 7] and np.asarray(x, np.float64).dtype == np.float64
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(x.requires_grad_())
    assert rl.tensor([x[0], x[1]]).tolist() == [1, 7]


def test_dlpack_with_pytorch():
    torch = pytest.importorskip("torch")
    x = rl.ones(2, 3)
    theirs = torch.from_dlpack(x.T)
    before = x.relu()
    theirs[0, 1] = 5
    rl.from_dlpack(theirs)[2, 0] = 7
    assert x.tolist() == [[1, 1, 7], [5, 1, 1]] and before.sum() == 6


class Tagged(rl.Tensor):
    pass


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))])
def test_copies_keep_class_attributes_and_identity(duplicate):
    x = Tagged([1, 2]).requires_grad_()
    x.tag = "weight"
    first, second, pending = duplicate([x, x, rl.ones(2, 2).relu()])
    assert first is second and type(first) is Tagged and first.tag == "weight"
    first.data.add_(1)
    (first * first).sum().backward()
    assert (first.grad.tolist(), x.tolist(), x.grad, pending.sum().item()) == ([4, 6], [1, 2], None, 4)


def test_sums_of_many_float32_values_are_accurate_along_any_axis():
    rows = 20_000_000  # a running float32 sum of ones stalls at 2 ** 24
    x = rl.ones(rows, 2)
    assert x.sum(0).tolist() == x.T.sum(1).tolist() == [rows, rows]
    assert x.sum() == 2 * rows and x[:, 0].mean() == 1
    bias = rl.zeros(2, requires_grad=True)
    (x + bias).backward(x)
    assert bias.grad.tolist() == [rows, rows]


def test_extreme_magnitudes():
    assert rl.tensor([10001.0, 10002, 10003, 10004]).var(unbiased=False) == 1.25
    assert rl.tensor([3e30, 4e30]).norm().item() == pytest.approx(5e30)
    assert rl.tensor([1000.0, 1000]).logsumexp(0).item() == pytest.approx(1000 + np.log(2))
    assert (rl.tensor([1e30]) * 1e300).isinf() and rl.zeros(0).mean().isnan()
    assert rl.tensor([1, rl.nan, 3]).max(0).indices == 1


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("x + rl.ones(4)", ValueError, r"add: shapes \(2, 3\) and \(4,\)"),
        ("x @ x", ValueError, r"matmul: shapes \(2, 3\) and \(2, 3\)"),
        ("x.view(4, -1)", ValueError, "view: the 6 values"),
        ("x.view(-2, 3)", ValueError, "view: .* -1"),
        ("x.sum(2)", IndexError, "sum: dim 2"),
        ("x.sum((0, -2))", ValueError, "twice"),
        ("x.long().mean()", ValueError, r"mean: .*\.float\(\)"),
        ("x[:0].max()", ValueError, "no values"),
        ("x[:0].argmax(0)", ValueError, "no values"),
        ("x[::-1]", ValueError, "flip"),
        ("x[2]", IndexError, "2"),
        ("x[x]", IndexError, "long"),
        ("x.gather(1, -x.long())", IndexError, "gather: index -1"),
        ("x.topk(4)", ValueError, "topk"),
        ("x.expand(4, 3)", ValueError, "expand"),
        ("x.permute(0, 0)", ValueError, "permute"),
        ("x.split(0)", ValueError, "split"),
        ("x.split([1, 2])", ValueError, "split"),
        ("rl.cat([x, x.T])", ValueError, r"cat: .*\(2, 3\), \(3, 2\)"),
        ("rl.stack([x, x[0]])", ValueError, "stack"),
        ("rl.where(x, x, x)", ValueError, "boolean"),
        ("x.long() // 0", ZeroDivisionError, "zero"),
        ("x & x", ValueError, "bitwise_and"),
        ("~x", ValueError, "bitwise_not"),
        ("x + 'text'", TypeError, "operand"),
        ("x.item()", ValueError, "item"),
        ("bool(x)", ValueError, "any"),
        ("iter(x.sum())", TypeError, "0-dim"),
        ("rl.tensor(['text'])", TypeError, "tensor"),
        ("rl.tensor([1, None], dtype=rl.float32)", TypeError, "tensor"),
        ("rl.from_numpy(np.ones(1, complex))", TypeError, "complex"),
        ("rl.Tensor(x.shape)", TypeError, "shape or data"),
        ("rl.linalg.norm(x, 2)", ValueError, "matrix norm"),
        ("x.requires_grad_().unsqueeze_(0)", RuntimeError, "unsqueeze_"),
        ("rl.zeros(-1)", ValueError, "negative"),
        ("rl.zeros(1, pin_memory=True)", TypeError, "pin_memory"),
        ("rl.arange(0, 1, 0)", ValueError, "arange"),
        ("x.to('cuda')", RuntimeError, "CPU"),
        ("x.to(0)", RuntimeError, "CPU"),
        ("x.cuda()", RuntimeError, "CPU"),
        ("rl.device('mps')", RuntimeError, "CPU"),
        ("rl.ones(1, device='cuda:0')", RuntimeError, "CPU"),
    ],
)
def test_bad_arguments_name_their_cause(expression, error, message):
    with pytest.raises(error, match=message):
        eval(expression, {"x": rl.ones(2, 3), "rl": rl, "np": np})


def test_the_usual_device_idiom():
    device = rl.device("cuda" if rl.cuda.is_available() or rl.backends.mps.is_available() else "cpu")
    x = rl.ones(1, device=device)
    assert x.to(device, non_blocking=True) is x.cpu() is x
    assert x.device == device and x.to("cpu", rl.long).dtype == rl.int64


def test_show_config(capsys):
    rl.show_config()
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"rushlight {rl.__version__}" and lines[-1] == f"threads: {rl.get_num_threads()}"


def test_version_is_the_projects(request):
    project = tomllib.loads((request.config.rootpath / "pyproject.toml").read_text())["project"]
    assert project["version"] == rl.__version__


def test_import_loads_only_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import rushlight; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    packages = {name.split(".")[0] for name in loaded} - sys.stdlib_module_names
    assert packages <= {"rushlight", "cython_runtime"} | {
        name for name in packages if name.startswith("_cython")
    }
    assert "rushlight.nn" not in loaded
