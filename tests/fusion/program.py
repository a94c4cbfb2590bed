"""Runs lines of source in rushlight and, when it is installed, in PyTorch, and holds both to the model."""

import collections
import importlib
import importlib.util
import itertools
from contextlib import contextmanager

import numpy as np

from checks import assert_within
from fusion.model import Model, bound, leaf

PREAMBLE = """\
import numpy as np
import rushlight as rl
nn, F = rl.nn, rl.nn.functional
def draw(seed, *shape): return np.random.default_rng(seed).standard_normal(shape, np.float32)
"""
LIBRARIES = ["rushlight", "torch"] if importlib.util.find_spec("torch") else ["rushlight"]

# How much the programs so far have checked.
tally = collections.Counter()


class Layer:
    def __init__(self, name, tensors):
        self.name, self.tensors, self.training = name, tensors, True


class Program:
    def __init__(self, seed):
        self.model = Model(np.random.default_rng(seed))
        self.numbers = itertools.count(seed * 1000)
        self.lines = [PREAMBLE]
        self.scopes = {library: {} for library in LIBRARIES}
        for library, scope in self.scopes.items():
            exec(PREAMBLE.replace("rushlight", library), scope)
        self.layers = {}
        self.arrays = {}  # the values that share memory with NumPy arrays, by the array's name
        self.values = []  # all that have a name
        self.live = []  # those that further operations may use
        self.written = False  # whether anything was changed in place since the oldest live value was made

    def new_name(self, prefix):
        return f"{prefix}{next(self.numbers) % 1000}"

    def draw(self, shape):
        """Source for a random array, and the array."""
        source = f"draw({next(self.numbers)}, *{tuple(shape)})"
        return source, self.evaluate(source)

    def evaluate(self, source):
        return eval(source, self.scopes["rushlight"])

    def run(self, line, in_torch=None):
        prefix = "" if self.model.tracking else "with rl.no_grad(): "
        self.lines.append(prefix + line)
        for library, scope in self.scopes.items():
            exec(prefix + (in_torch if in_torch and library == "torch" else line), scope)

    @contextmanager
    def no_grad(self):
        previous, self.model.tracking = self.model.tracking, False
        yield
        self.model.tracking = previous

    def name(self, source, value, in_torch=None):
        value.name = self.new_name("v")
        # Some of PyTorch's results are views of a temporary, whose hooks do not survive a write.
        in_torch = in_torch or (f"({source}).clone()" if value.base is value else source)
        self.run(f"{value.name} = {source}", f"{value.name} = {in_torch}")
        assert self.evaluate(f"{value.name}.shape, {value.name}.requires_grad") == (
            value.shape,
            value.tracked,
        )
        self.values.append(value)
        self.live.append(value)
        return value

    def layer(self, constructor, **shapes):
        """The one layer that `constructor` makes in this program, with random tensors of these shapes."""
        if constructor not in self.layers:
            name, tensors = self.new_name("layer"), {}
            self.run(f"{name} = nn.{constructor}")
            for key, shape in shapes.items():
                tensors[key] = leaf(np.zeros(shape), requires_grad="running" not in key)
                tensors[key].name = f"{name}.{key}"
            self.layers[constructor] = Layer(name, tensors)
            self.load(self.layers[constructor])
        return self.layers[constructor]

    def load(self, layer):
        entries = []
        for key, value in layer.tensors.items():
            source = f"{self.draw(value.shape)[0]} / {float(np.sqrt(np.prod(value.shape[1:])))}"
            source = f"abs({source}) + 0.2" if key == "running_var" else source
            value.memory[:] = self.evaluate(source)
            entries.append(f"{key!r}: rl.tensor({source})")
        self.run(f"{layer.name}.load_state_dict({{{', '.join(entries)}}}, strict=False)")

    def parameters(self):
        return [value for layer in self.layers.values() for value in layer.tensors.values()]

    def compare(self, source, runs, kind="values"):
        self.lines.append(f"{source}.tolist()")
        known = ~np.isnan(runs[0])
        tally[kind] += known.size
        tally[f"{kind} compared"] += int(known.sum())
        for library, scope in self.scopes.items():
            actual = np.array(eval(self.lines[-1], scope))
            assert_within(np.where(known, actual, np.nan), runs[0], bound(runs), f"{source} in {library}")

    def compare_gradients(self):
        for value in (*self.parameters(), *self.values):
            if value.grad is not None:
                self.compare(f"{value.name}.grad", value.grad, "gradients")
            elif value.node is not None and value.node.keeper is value:
                assert self.evaluate(f"{value.name}.grad") is None

    def backward(self, value, retain_graph):
        """After an in-place write, a library may refuse; what it gives must be the original gradient."""
        source, upstream = self.draw(value.shape)
        self.lines.append(f"{value.name}.backward(rl.tensor({source}), retain_graph={retain_graph})")
        refusing = []
        for library, scope in self.scopes.items():
            try:
                exec(self.lines[-1], scope)
            except RuntimeError as error:
                if not self.written or "modified" not in str(error):
                    raise
                refusing.append(library)
        if refusing:
            self.scopes.pop("torch", None)
        if "rushlight" in refusing:
            self.lines[-1] = f"try: {self.lines[-1]}\nexcept RuntimeError: pass"
        else:
            self.model.backward(value, upstream)
        tally["backward passes refused" if "rushlight" in refusing else "backward passes"] += 1
        if not retain_graph:
            self.start_afresh()

    def start_afresh(self):
        self.live, self.written = [], False

    def finish(self):
        self.compare_gradients()
        for value in (*reversed(self.values), *self.parameters()):
            self.compare(value.name, value.runs)
        tally["programs"] += 1
        tally["programs also run to the end in PyTorch"] += "torch" in self.scopes
