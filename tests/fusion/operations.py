"""The operations that random programs are made of.

Each takes the program, a live value and a `random.Random`, and adds nothing if it does not suit the value.
"""

from functools import partial

import numpy as np

import reference
from fusion.model import gather, leaf, margin, near_zero

CHANNELS = [1, 2, 3, 4, 5, 8, 9, 16, 17]
MAX_SIZE = 4000


def keywords(options):
    return ", ".join(f"{key}={value!r}" for key, value in options.items())


def new_input(program, random, shape=None):
    if shape is None:
        size = [random.randint(2, 9) for _ in range(random.choice([0, 1, 2, 2, 2]))]
        shape = (random.randint(1, 4), random.choice([2, 3, 8, 17]), *size)
    source, array = program.draw(shape)
    tracked = random.random() < 0.5
    value = leaf(array, tracked)
    if random.random() < 0.7:
        source = f"rl.tensor({source}, requires_grad={tracked})"
    else:
        name = program.new_name("array")
        program.run(f"{name} = {source}")
        program.arrays[name] = value
        source = f"rl.from_numpy({name}).requires_grad_({tracked})"
    return program.name(source, value, in_torch=source)


def partner(program, random, shape):
    """A live value of this shape, or else a new one."""
    matches = [value for value in program.live if value.shape == shape]
    return random.choice(matches) if matches and random.random() < 0.8 else new_input(program, random, shape)


def on_images(function, rank):
    """A reference for images, taking signals too."""

    def lifted(*arrays):
        result, backward = function(*(array[:, :, None] if array.ndim == 3 else array for array in arrays))
        return result[:, :, 0], lambda grad: [
            each.reshape(array.shape) for each, array in zip(backward(grad[:, :, None]), arrays, strict=True)
        ]

    return function if rank == 4 else lifted


def for_images(options, rank):
    """The options of a one-dimensional layer as those of a two-dimensional one."""
    return {
        key: (int(key != "padding"), *value) if rank == 3 and isinstance(value, tuple) else value
        for key, value in options.items()
    }


def weighted(program, x, random):
    rank, shared = len(x.shape), random.random() < 0.5
    if rank == 0 or (rank > 1 and x.shape[1] > 40):
        return
    if rank not in (3, 4) or random.random() < 0.1:
        outputs = x.shape[-1] if shared else random.choice(CHANNELS)
        layer = program.layer(
            f"Linear({x.shape[-1]}, {outputs})", weight=(outputs, x.shape[-1]), bias=(outputs,)
        )
        weight, source = layer.tensors["weight"], f"{layer.name}({x.name})"
        inputs = [x, *layer.tensors.values()]
        if shared and random.random() < 0.5:
            suffix = random.choice([".T", "[:1]", "[-1:]"])
            source = f"F.linear({x.name}, {weight.name}{suffix})"
            inputs = [x, weight.view(lambda index: eval(f"index{suffix}"))]
        return program.name(source, program.model.apply(reference.linear, inputs))
    inputs, axes = x.shape[1], rank - 2
    outputs = inputs if shared else random.choice(CHANNELS)
    groups = random.choice([1, 1, int(np.gcd(inputs, outputs))])
    kernel = (3 if shared else random.choice([1, 2, 3, 4, 5]),) * axes
    stride, dilation = ((1 if shared else random.choice([1, 1, 2]),) * axes for _ in range(2))
    options = {
        "stride": stride,
        "padding": (kernel[0] // 2 * dilation[0],) * axes,
        "dilation": dilation,
        "groups": groups,
    }
    shapes = {"weight": (outputs, inputs // groups, *kernel), "bias": (outputs,)}
    if not shared and random.random() < 0.5:
        del shapes["bias"]
    constructor = f"Conv{axes}d({inputs}, {outputs}, {kernel}, {keywords(options)}, bias={'bias' in shapes})"
    layer = program.layer(constructor, **shapes)
    function = on_images(partial(reference.conv, **for_images(options, rank)), rank)
    program.name(f"{layer.name}({x.name})", program.model.apply(function, [x, *layer.tensors.values()]))


def batch_norm(program, x, random):
    if len(x.shape) not in (2, 3, 4) or np.prod(x.shape) < 3 * x.shape[1]:
        return
    shapes = dict.fromkeys(["weight", "bias", "running_mean", "running_var"], x.shape[1:2])
    layer = program.layer(f"BatchNorm{1 + (len(x.shape) == 4)}d({x.shape[1]}, eps=1e-3)", **shapes)
    if random.random() < 0.3:
        layer.training = not layer.training
        program.run(f"{layer.name}.train({layer.training})")
        # PyTorch's backward in evaluation mode reads the running statistics that a later call has moved.
        if layer.training and any(value.tracked for value in program.live):
            program.scopes.pop("torch", None)
    weight, bias, mean, variance = layer.tensors.values()

    def function(x, weight, bias, *running):
        return reference.batch_norm(x, weight, bias, statistics=running or None, eps=1e-3)

    result = program.model.apply(
        function, [x, weight, bias], constants=() if layer.training else (mean, variance)
    )
    if layer.training:
        moved = map(
            reference.running_statistics, *(program.model.rounded(v.runs) for v in (x, mean, variance))
        )
        mean.memory, variance.memory = map(np.array, zip(*moved, strict=True))
    # PyTorch 2.13 gets the weight's gradient wrong for some permuted inputs with an axis of size 1.
    dense = f"{x.name}.clone(memory_format=rl.contiguous_format)"
    program.name(f"{layer.name}({x.name})", result, in_torch=f"{layer.name}({dense})")


def activation(program, x, random):
    kind = random.choice(["relu", "relu", *reference.ACTIVATIONS])
    slope = random.choice([0.1, 0.0, -0.5])
    special = {
        "leaky_relu": f"F.leaky_relu({x.name}, {slope})",
        "gelu_tanh": f"F.gelu({x.name}, approximate='tanh')",
    }
    function = partial(reference.activation, kind=kind, slope=slope)
    kinked = "relu" in kind
    result = program.model.apply(function, [x], blurs=not kinked, doubts=[near_zero(x.runs)] * kinked)
    program.name(special.get(kind, f"F.{kind}({x.name})"), result)


def pool(program, x, random):
    rank, name = len(x.shape), random.choice(["max_pool", "max_pool", "avg_pool", "adaptive_avg_pool"])
    if rank not in (3, 4):
        return
    sides = tuple(random.randint(1, min(3, size)) for size in x.shape[2:])
    options = {"output_size": sides}
    if name != "adaptive_avg_pool":
        options = {"kernel_size": sides, "stride": sides}
        if random.random() < 0.5:
            options["stride"] = tuple(random.randint(1, 2) for _ in sides)
            options["padding"] = tuple(random.randint(0, side // 2) for side in sides)
            options["ceil_mode"] = random.random() < 0.5
    lifted, doubts = for_images(options, rank), []
    if name == "max_pool":
        images = (each.reshape(*x.shape[:2], -1, x.shape[-1]) for each in (x.runs[0], margin(x.runs)))
        doubts = [reference.contested_maxima(*images, **lifted).reshape(x.shape)]
    function = on_images(partial(getattr(reference, name), **lifted), rank)
    result = program.model.apply(function, [x], blurs=False, doubts=doubts)
    program.name(f"F.{name}{rank - 2}d({x.name}, {keywords(options)})", result)


def dropout(program, x, random):
    """The mask is read off a tensor of ones under the same seed, and handed to PyTorch."""
    name = "dropout2d" if len(x.shape) == 4 and random.random() < 0.3 else "dropout"
    seeding = f"rl.manual_seed({random.randrange(100)})"
    program.evaluate(seeding)
    mask = program.evaluate(f"F.{name}(rl.ones({x.shape}), 0.25)").numpy()
    program.run(seeding, in_torch="pass")
    program.scopes.get("torch", {})["mask"] = mask
    result = program.model.apply(lambda x: (x * mask, lambda grad: [grad * mask]), [x], blurs=False)
    program.name(f"F.{name}({x.name}, 0.25)", result, in_torch=f"{x.name} * rl.tensor(mask)")


def pointwise(formula):
    """A reference for a broadcasting formula, differentiated by the complex step."""

    def function(*arrays):
        def backward(grad):
            for index, array in enumerate(arrays):
                share = grad * formula(*arrays[:index], array + 1e-100j, *arrays[index + 1 :]).imag * 1e100
                share = share.sum(tuple(range(share.ndim - array.ndim)))
                yield share.sum(tuple(np.flatnonzero(np.equal(array.shape, 1))), keepdims=True)

        return formula(*arrays), backward

    return function


# source: (formula, whether it has a kink at zero)
UNARY = {
    "-{}": (np.negative, False),
    "{} * 0.5 + 1": (lambda x: x * 0.5 + 1, False),
    "2 - {}": (lambda x: 2 - x, False),
    "{}.abs()": (lambda x: x * np.sign(x.real), True),
    "{}.clamp(max=0)": (lambda x: np.where(x.real <= 0, x, 0), True),
    "{}.sin().exp()": (lambda x: np.exp(np.sin(x)), False),
    "{}.cos().square()": (lambda x: np.cos(x) ** 2, False),
    "({} ** 2 + 1).log()": (lambda x: np.log(x * x + 1), False),
    "({0} * {0} + 1).sqrt()": (lambda x: np.sqrt(x * x + 1), False),
    "({}.square() + 1).rsqrt()": (lambda x: 1 / np.sqrt(x * x + 1), False),
    "{}.double().tanh().float()": (np.tanh, False),
    "{}.clone()": (np.positive, False),
}
BINARY = {
    "{} - {}": np.subtract,
    "{} * {}.sin()": lambda a, b: a * np.sin(b),
    "{} / ({}.cos() + 2)": lambda a, b: a / (np.cos(b) + 2),
    "rl.add({}, {}, alpha=0.5)": lambda a, b: a + 0.5 * b,
}


def unary(program, x, random):
    source, (formula, kinked) = random.choice(list(UNARY.items()))
    doubts = [abs(x.runs[0]) <= margin(x.runs)] * kinked
    program.name(source.format(x.name), program.model.apply(pointwise(formula), [x], doubts=doubts))


def add(program, x, random):
    a, b = random.sample([x, partner(program, random, x.shape)], 2)
    program.name(f"{a.name} + {b.name}", program.model.apply(pointwise(np.add), [a, b], blurs=False))


def binary(program, x, random):
    shape = tuple(size if random.random() < 0.8 else 1 for size in x.shape[random.choice([0, 0, 1]) :])
    a, b = random.sample([x, partner(program, random, shape)], 2)
    source, formula = random.choice(list(BINARY.items()))
    program.name(source.format(a.name, b.name), program.model.apply(pointwise(formula), [a, b]))


def select(program, x, random):
    other = partner(program, random, x.shape)
    doubt = abs(x.runs[0] - other.runs[0]) <= margin(x.runs) + margin(other.runs)
    source = random.choice(["rl.maximum({0}, {1})", "rl.where({0} > {1}, {0}, {1})"])
    function = pointwise(lambda a, b: np.where(a.real > b.real, a, b))
    result = program.model.apply(function, [x, other], blurs=False, doubts=[doubt, doubt])
    program.name(source.format(x.name, other.name), result)


def reduce(program, x, random):
    if not x.shape:
        return
    axis = random.randrange(len(x.shape))
    size, doubts = x.shape[axis], []
    reductions = {  # the result, and its slope by each element
        "sum": lambda x: (x.sum(axis), 1 + 0 * x),
        "mean": lambda x: (x.mean(axis), 1 / size + 0 * x),
        "amax": lambda x: (x.max(axis), x == x.max(axis, keepdims=True)),
        "logsumexp": lambda x: (np.logaddexp.reduce(x, axis), reference.softmax(x, dim=axis)[0]),
        "var": lambda x: (x.var(axis, ddof=1), 2 * (x - x.mean(axis, keepdims=True)) / (size - 1)),
    }
    name = random.choice(list(reductions)[: 4 + (size > 1)])
    if name == "amax":
        rivals = x.runs[0] >= x.runs[0].max(axis, keepdims=True) - 2 * margin(x.runs).max()
        doubts = [rivals & (rivals.sum(axis, keepdims=True) > 1)]

    def function(x):
        result, slopes = reductions[name](x)
        return result, lambda grad: [np.expand_dims(grad, axis) * slopes]

    program.name(f"{x.name}.{name}({axis})", program.model.apply(function, [x], doubts=doubts))


def softmax(program, x, random):
    if x.shape:
        name, axis = random.choice(["softmax", "log_softmax"]), random.randrange(len(x.shape))
        result = program.model.apply(partial(getattr(reference, name), dim=axis), [x])
        program.name(f"F.{name}({x.name}, {axis})", result)


def matmul(program, x, random):
    if len(x.shape) > 1:
        other = partner(program, random, x.shape)
        result = program.model.apply(reference.matmul, [x, other.view(lambda index: index.mT)])
        if result.memory[0].size < MAX_SIZE:
            program.name(f"{x.name} @ {other.name}.transpose(-1, -2)", result)


def loss(program, x, random):
    reduction = random.choice(["none", "mean", "sum"])
    source, noise = program.draw(x.shape)
    if len(x.shape) == 2:
        call = f"F.cross_entropy({x.name}, rl.tensor({source}.argmax(1)), label_smoothing=0.1"
        function = partial(reference.class_loss, target=noise.argmax(1), label_smoothing=0.1)
    else:
        kind, name = random.choice(
            [("mse", "mse_loss"), ("bce_with_logits", "binary_cross_entropy_with_logits")]
        )
        call = f"F.{name}({x.name}, (rl.tensor({source}) > 0).float()"
        function = partial(reference.pointwise_loss, kind=kind, target=noise > 0)
    result = program.model.apply(partial(function, reduction=reduction), [x])
    program.name(f"{call}, reduction={reduction!r})", result)


def view(program, x, random):
    if not x.shape or not program.model.tracking:
        return
    order = random.sample(range(len(x.shape)), len(x.shape))
    suffix = random.choice(["[..., ::2]", "[-1]", "[-2:]", "[..., -3:]", "[:]", f".permute({order})"])
    rearrange = (
        partial(np.transpose, axes=order) if "permute" in suffix else lambda index: eval(f"index{suffix}")
    )
    program.name(x.name + suffix, x.view(rearrange))


def detach(program, x, random):
    alias = x.view(np.asarray)
    alias.detached = True
    program.name(f"{x.name}.detach()", alias)


def rearrange(program, x, random):
    if len(x.shape) < 2 or np.prod(x.shape) > MAX_SIZE / 2:
        return
    copies = {
        "{}.flip(-1)": lambda index: index[..., ::-1],
        "{}[[0, -1, 0]]": lambda index: index[[0, -1, 0]],
        "rl.cat([{0}, {0}[:, :1]], 1)": lambda index: np.concatenate([index, index[:, :1]], 1),
        "rl.stack([{0}[0], {0}[-1]])": lambda index: index[[0, -1]],
    }
    reshapes = {
        "{}.flatten(1)": lambda index: index.reshape(len(index), -1),
        "{0}.reshape(len({0}), 1, -1, {0}.shape[-1])": lambda index: index.reshape(
            len(index), 1, -1, index.shape[-1]
        ),
    }
    source, move = random.choice([*copies.items(), *[*reshapes.items()] * program.model.tracking * 2])
    index = move(np.arange(np.prod(x.shape)).reshape(x.shape))
    result = program.model.apply(partial(gather, index=index), [x], blurs=False)
    if source in reshapes:
        result.frozen = x.base.frozen = True
    program.name(source.format(x.name), result)


# Mostly, a stage of the fused chain is followed by a later one.
CHAIN = [weighted, batch_norm, add, activation, pool, dropout]
GLUE = [unary, binary, select, reduce, softmax, matmul, loss, view, view, detach, rearrange, rearrange]
