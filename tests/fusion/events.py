"""What random programs do between operations: reads, writes, hooks, backward passes and mode switches."""

from functools import partial

import numpy as np

import reference
from fusion.model import leaf, near_zero
from fusion.operations import new_input, partner, pointwise


def read(program, x, random):
    program.compare(random.choice(["{}", "{}", "{}.detach().numpy()"]).format(x.name), x.runs)


def forget(program, x, random):
    program.run(f"del {x.name}")
    program.live.remove(x)
    program.values.remove(x)


def switch_tracking(program, x, random):
    program.model.tracking = not program.model.tracking


def watch_gradient(program, x, random):
    if x.node is None or x.frozen:
        return
    if random.random() < 0.5:
        program.run(f"{x.name}.register_hook(lambda grad: grad * -2)")
        x.node.factor *= -2
    elif x.node.parents:
        program.run(f"{x.name}.retain_grad()")
        x.node.keeper = x


def write(program, x, random):
    if x.base.frozen:
        return
    if program.model.tracking and (x.detached or (x.tracked and not x.base.node.parents)):
        with program.no_grad():
            return write(program, x, random)
    other = partner(program, random, x.shape)
    if other.base is x.base:
        other = new_input(program, random, x.shape)
    source, function, inputs = random.choice(
        [
            ("{} += {}", pointwise(np.add), [x, other]),
            ("{} += {}", pointwise(np.add), [x, other]),
            ("{}[...] = {}", pointwise(lambda a, b: 0 * a + b), [x, other]),
            ("{}.mul_(-0.5)", pointwise(lambda a: -0.5 * a), [x]),
            ("F.relu({}, inplace=True)", partial(reference.activation, kind="relu"), [x]),
        ]
    )
    doubts = [near_zero(x.runs)] * ("relu" in source)
    if x.base is not x and x.tracked and x.base.node.keeper is not None:
        program.scopes.pop("torch", None)  # where `retain_grad` on the base then misses gradients, or crashes
    program.model.assign(x, program.model.apply(function, inputs, blurs=False, doubts=doubts))
    program.run(source.format(x.name, other.name))
    program.written = True


def change_weights(program, x, random):
    if not program.layers:
        return
    layer = random.choice(list(program.layers.values()))
    tensor = random.choice(list(layer.tensors.values()))
    way = random.choice(["load", "no_grad", "data", "new data"])
    program.written = True
    if way == "load":
        return program.load(layer)
    tensor.memory = tensor.memory * 0.5
    if way == "no_grad":
        with program.no_grad():
            return program.run(f"{tensor.name}.mul_(0.5)")
    if way == "data":
        program.run(f"{tensor.name}.data.mul_(0.5)")
    else:
        program.run(f"{tensor.name}.data = {tensor.name}.data * 0.5")
        program.arrays = {name: value for name, value in program.arrays.items() if value is not tensor}
    program.scopes.pop("torch", None)  # where backward would use the new values without a word


def export(program, x, random):
    value, name = random.choice([x, *program.parameters()[-4:]]), program.new_name("array")
    program.run(f"{name} = {value.name}.detach().numpy()")
    program.arrays[name] = value


def write_through_numpy(program, x, random):
    """No library can see this write, so earlier graphs are given up. Earlier results must stand."""
    if not program.arrays or random.random() < 0.3:
        export(program, x, random)
    name, value = random.choice(list(program.arrays.items()))
    if value.base.frozen:
        return
    program.run(f"{name} *= 0.5")
    with program.no_grad():
        program.model.assign(value, program.model.apply(pointwise(lambda a: 0.5 * a), [value], blurs=False))
    program.start_afresh()
    if random.random() < 0.5:
        program.run(f"del {name}")
        del program.arrays[name]


def backward(program, x, random):
    if x.tracked and program.model.tracking:
        program.backward(x, retain_graph=random.random() < 0.7)


def step(program, x, random):
    """The update uses the gradients that were just checked, so no weight is ever unknown."""
    program.compare_gradients()
    trained = [value for value in program.parameters() if value.grad is not None]
    for value in trained:
        grad = np.array(program.evaluate(f"{value.name}.grad.tolist()"), np.float32)
        value.memory = program.model.rounded(value.memory) - 0.01 * program.model.rounded(leaf(grad).runs)
        value.grad = None
        if "torch" in program.scopes:
            eval(value.name, program.scopes["torch"]).grad.numpy()[...] = grad
    if trained:
        names = ", ".join(value.name for value in trained)
        program.run(f"optimizer = rl.optim.SGD([{names}], lr=0.01); optimizer.step(); optimizer.zero_grad()")
        program.written = True


EVENTS = [
    *[read, write, watch_gradient, backward] * 4,
    *[change_weights, step, switch_tracking] * 2,
    forget,
    export,
    write_through_numpy,
]
