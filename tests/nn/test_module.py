import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(rl.ones(3))
        self.body = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU())
        self.tied = self.body[0]
        self.register_buffer("offset", rl.zeros(3))
        self.register_buffer("scratch", rl.zeros(1), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale + self.offset


X = np.random.default_rng(0).standard_normal((5, 4), np.float32)


def names(pairs):
    return [name for name, _ in pairs]


def snapshot(model):
    return {key: value.numpy().copy() for key, value in model.state_dict().items()}


def test_members_are_listed_in_order_and_once():
    net = Net()
    body = ["body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    statistics = ["body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked"]
    assert names(net.named_parameters()) == ["scale", *body]
    assert names(net.named_parameters(recurse=False)) == ["scale"]
    assert names(net.named_buffers()) == ["offset", "scratch", *statistics]
    assert names(net.named_modules()) == ["", "body", "body.0", "body.1", "body.2"]
    assert list(net.state_dict()) == ["scale", "offset", *body, *statistics, "tied.weight", "tied.bias"]
    assert net.get_submodule("body.0") is net.tied
    assert net.get_parameter("tied.bias") is net.tied.bias
    with pytest.raises(AttributeError, match="named"):
        net.get_submodule("body.7")


def test_assignment_keeps_attributes_and_listings_together():
    net = Net()
    net.offset = rl.ones(3)
    assert net.get_buffer("offset") is net.offset
    net.scale = None
    del net.tied
    net.body = nn.Parameter(rl.ones(1))
    assert list(net.state_dict()) == ["body", "offset"]
    assert not hasattr(net, "tied")
    with pytest.raises(TypeError, match="Parameter"):
        net.body = rl.ones(1)
    with pytest.raises(KeyError, match="exists"):
        net.register_buffer("train", rl.ones(1))
    with pytest.raises(TypeError):
        net._modules["new"] = nn.ReLU()


def test_a_forgotten_init_is_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_keep_sharing(duplicate):
    net = Net().eval()
    net.scale.requires_grad = False
    before = net(X).detach().numpy()
    twin = duplicate(net)
    assert twin.tied is twin.body[0]
    assert type(twin.scale) is nn.Parameter
    assert not twin.scale.requires_grad
    np.testing.assert_array_equal(twin(X).detach().numpy(), before)
    twin(X).sum().backward()
    rl.optim.SGD(twin.parameters(), lr=1).step()
    assert net.tied.weight.grad is None
    assert (twin(X).detach().numpy() != before).any()
    np.testing.assert_array_equal(net(X).detach().numpy(), before)


def test_a_shallow_copy_has_its_own_listings():
    net = Net()
    copy.copy(net).extra = nn.ReLU()
    assert names(net.named_children()) == ["body", "tied"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("tied.bias", np.zeros(4), r"tied.bias.*\(4,\).*\(3,\)"),
        ("tied.bias", "text", "numbers"),
        ("tied.bias", None, "Missing"),
        ("other", np.zeros(1), "Unexpected"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(key, value, message):
    net = Net()
    before, state = snapshot(net), snapshot(Net()) | {key: value}
    with pytest.raises(RuntimeError, match=message):
        net.load_state_dict({k: v for k, v in state.items() if v is not None})
    np.testing.assert_equal(snapshot(net), before)


def test_a_loose_load_reports_keys_and_takes_effect():
    layer = nn.Linear(4, 1, bias=True).eval()
    with rl.no_grad():
        layer(X).numpy()
        result = layer.load_state_dict({"weight": np.zeros((1, 4)), "other": 1}, strict=False)
        assert (result.missing_keys, result.unexpected_keys) == (["bias"], ["other"])
        np.testing.assert_array_equal(layer(X).numpy(), layer.bias.item())


def test_a_state_may_swap_the_modules_own_tensors():
    norm = nn.BatchNorm1d(2)
    state = norm.state_dict()
    norm.load_state_dict(state | {"weight": state["bias"], "bias": state["weight"]})
    assert (norm.weight.tolist(), norm.bias.tolist()) == ([0, 0], [1, 1])


def test_modes_freezing_and_zero_grad():
    net = Net()
    assert not any(module.training for module in net.eval().modules())
    net.train().body.requires_grad_(False)
    net(X).sum().backward()
    assert [p.grad is not None for p in net.parameters()] == [True, False, False, False, False]
    net.zero_grad(set_to_none=False)
    assert net.scale.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.scale.grad is None


def test_only_float32_on_the_cpu():
    net = Net()
    assert net.to("cpu").to(rl.float32).to(memory_format=rl.channels_last).cpu().float() is net
    for change in (net.double, net.half, lambda: nn.Linear(1, 1, dtype=rl.float64)):
        with pytest.raises(TypeError, match="float32"):
            change()
    with pytest.raises((RuntimeError, ValueError), match="cuda"):
        net.cuda()


def test_hooks_run_inside_sequential_until_removed():
    model = nn.Sequential(nn.Identity(), nn.Identity())
    model[0].register_forward_pre_hook(lambda module, args: args[0] + 1)
    with model[1].register_forward_hook(lambda module, args, output: output * 10):
        model[1].register_forward_hook(lambda module, args, output: output + 2, prepend=True)
        assert model(1) == 40
    assert model(1) == 4


def test_sequential_respects_an_overridden_call():
    class Doubling(nn.Identity):
        def __call__(self, x):
            return 2 * super().__call__(x)

    assert nn.Sequential(Doubling(), Doubling())(1) == 4


@pytest.mark.parametrize(
    "make", [lambda *layers: nn.Sequential(*layers), lambda *layers: nn.ModuleList(layers)]
)
def test_sequences_behave_as_lists(make):
    a, b, c, d = (nn.ReLU() for _ in range(4))
    layers = make(a, b).append(c)
    assert list(layers[1:].append(d)) == [b, c, d]
    layers.insert(0, d)
    layers[-1] = a
    del layers[1]
    assert list(layers + make(c)) == [d, b, a, c]
    assert names(layers.named_children()) == ["0", "1", "2"]
    with pytest.raises(TypeError, match="Module"):
        layers.insert(0, "text")
    with pytest.raises(IndexError):
        layers[3]
    assert [layers.pop(0), *layers] == [d, b, a]


def test_named_containers_and_repr():
    model = nn.Sequential(OrderedDict(first=nn.Linear(2, 3), rest=nn.ModuleDict({"act": nn.ReLU()})))
    assert model.first is model[0]
    assert list(model.rest) == ["act"]
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (first): Linear(in_features=2, out_features=3, bias=True)",
        "  (rest): ModuleDict(",
        "    (act): ReLU()",
        "  )",
        ")",
    ]


def test_a_parameter_shares_a_tensor_and_copies_an_array():
    tensor, array = rl.zeros(2), np.zeros(2)
    shared, copied = nn.Parameter(tensor), nn.Parameter(array)
    tensor += 1
    array += 1
    assert (shared.tolist(), copied.tolist(), copied.dtype) == ([1, 1], [0, 0], rl.float32)
    assert type(shared * 2) is rl.Tensor
