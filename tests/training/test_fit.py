import signal
import sys
import tracemalloc

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.optim import SGD, Adam, lr_scheduler
from rushlight.utils.data import DataLoader, Dataset, Subset, TensorDataset

CE = nn.CrossEntropyLoss()


class Spy(nn.Module):
    """Notes the first feature of every batch, by mode."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.seen = inner, {True: [], False: []}

    def forward(self, x):
        self.seen[self.training].append(np.array(x)[:, 0])
        return self.inner(x)


class Items(Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], int(self.y[index])


def zero_line():
    model = nn.Linear(1, 1)
    model.load_state_dict({"weight": np.zeros((1, 1)), "bias": np.zeros(1)})
    return model


def test_defaults_learn_quietly(blobs, network, capsys):
    history = rl.fit(network(), blobs, loss=CE, epochs=100, validation=0.2)
    assert set(history) == {"loss", "accuracy", "val_loss", "val_accuracy", "lr"}
    assert all(len(values) == 100 for values in history.values())
    assert history["accuracy"][-1] > 0.75 and history["loss"][-1] < history["loss"][0] * 0.7
    assert capsys.readouterr() == ("", "")


def test_bar_on_a_terminal(blobs, network, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rl.fit(network(), blobs, loss=CE, epochs=2, progress=False)
    assert capsys.readouterr().err == ""
    rl.fit(network(), blobs, loss=CE, epochs=2, validation=0.2)
    text = capsys.readouterr().err
    assert "epoch 2/2" in text and "6/6" in text and "val_loss" in text


def test_equals_a_hand_written_loop_over_several_blocks(network, bits):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(4500, 5)).astype(np.float32), rng.integers(3, size=4500)
    x[:, 0] = np.arange(4500) / 8192
    spy, twin = Spy(network()), network()
    history = rl.fit(spy, (x, y), loss=CE, epochs=1, batch_size=70)
    batches = [(batch * 8192).astype(int) for batch in spy.seen[True]]
    assert sorted(np.concatenate(batches)) == list(range(4500))
    optimizer, total, right = Adam(twin.parameters()), 0.0, 0
    for rows in batches:
        optimizer.zero_grad()
        output = twin(x[rows])
        loss = CE(output, y[rows])
        loss.backward()
        optimizer.step()
        total += loss.item() * len(rows)
        right += (output.detach().numpy().argmax(1) == y[rows]).sum()
    assert bits(spy.inner) == bits(twin)
    assert history["loss"] == pytest.approx([total / 4500]) and history["accuracy"] == [right / 4500]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_epoch_loss_is_the_mean_over_rows(reduction):
    model, data, loss = zero_line(), (np.ones((3, 1)), [10.0, 10.0, 9.0]), nn.L1Loss(reduction=reduction)
    history = rl.fit(model, data, loss=loss, optimizer=SGD(model.parameters(), 0.0), epochs=3, batch_size=2)
    assert history["loss"] == pytest.approx([29 / 3] * 3) and "accuracy" not in history


def test_a_lone_last_row_joins_the_batch_before_only_for_batch_norm(blobs, network):
    for noisy, sizes in [(True, [33]), (False, [32, 1])]:
        spy = Spy(network(noisy))
        rl.fit(spy, (blobs[0][:33], blobs[1][:33]), loss=CE, epochs=1, batch_size=32)
        assert [len(batch) for batch in spy.seen[True]] == sizes


def test_even_a_single_batch_has_a_new_order_each_epoch(blobs, network):
    spy = Spy(network())
    rl.fit(spy, blobs, loss=CE, epochs=2, batch_size=90, seed=0)
    first, second = (batch.tolist() for batch in spy.seen[True])
    assert first != second and sorted(first) == sorted(second)


def test_every_form_of_data_gives_the_same_run(blobs, network, bits, tmp_path):
    import pandas

    x, y = blobs
    np.save(tmp_path / "x.npy", x)
    doubled = np.concatenate([x, x]), np.concatenate([y, y])
    forms = [
        (x, y),
        [x.astype(">f8"), y.astype(np.uint8)],
        (np.asfortranarray(x), y.tolist()),
        (rl.tensor(x), rl.tensor(y)),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), y),
        (pandas.DataFrame(x).astype({0: "Float64"}), pandas.Series(y, index=range(5, 95))),
        TensorDataset(rl.tensor(x), rl.tensor(y)),
        Items(x, y),
        list(zip(x, y, strict=True)),
        Subset(Subset(Items(*doubled), range(50, 180)), range(40, 130)),
    ]
    results = []
    for data in forms:
        model = network(noisy=True)
        history = rl.fit(model, data, loss=CE, epochs=2, validation=0.2, seed=1)
        results.append((bits(model), history["val_loss"]))
    assert all(result == results[0] for result in results)


def test_a_memory_map_is_never_loaded_whole(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (16000, 1000))
    model = nn.Linear(500, 2)
    tracemalloc.start()
    rl.fit(model, (x[:, ::2], np.arange(16000) % 2), loss=CE, epochs=1, validation=0.5, progress=False)
    rl.predict(model, x[:, ::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_seeds(blobs, network, bits):
    def run(global_seed, seed):
        model = network(noisy=True)
        rl.manual_seed(global_seed)
        rl.fit(model, blobs, loss=CE, epochs=2, validation=0.2, seed=seed)
        return bits(model), rl.rand(1).item()

    assert run(0, 1)[0] == run(5, 1)[0] != run(0, 2)[0]
    assert run(0, None) == run(0, None) and run(0, None)[0] != run(1, None)[0]
    rl.manual_seed(0)
    assert rl.rand(1).item() == run(0, 1)[1]


@pytest.mark.parametrize("counts", [(50, 30, 10), (80, 5, 5), (87, 2, 1)])
def test_the_split_is_stratified(blobs, network, counts):
    x, y = blobs[0].copy(), np.repeat(np.arange(3), counts)
    x[:, 0] = np.arange(90)
    spy = Spy(network())
    rl.fit(spy, (x, y), loss=CE, epochs=1, validation=0.2, seed=3)
    trained, held = (np.concatenate(spy.seen[mode]).astype(int) for mode in (True, False))
    assert sorted([*trained, *held]) == list(range(90)) and len(held) == 18
    assert np.abs(np.bincount(y[held], minlength=3) - np.multiply(counts, 0.2)).max() < 1
    assert set(y[trained]) == {0, 1, 2}


def test_validation_classes_match_by_name(blobs, network):
    model, training, others = network(), Items(*blobs), Items(blobs[0][30:], blobs[1][30:] - 1)
    training.classes, others.classes = ["ant", "bee", "cat"], ["bee", "cat"]
    history = rl.fit(model, training, loss=CE, epochs=1, validation=others)
    assert history["val_loss"] == [rl.evaluate(model, (blobs[0][30:], blobs[1][30:]), loss=CE)["loss"]]
    others.classes = ["bee", "dog"]
    with pytest.raises(ValueError, match="dog"):
        rl.fit(model, training, loss=CE, validation=others)


@pytest.mark.parametrize(("epochs", "run"), [(50, 7), (6, 6)])
def test_patience_ends_with_the_best_weights(epochs, run):
    """The bias walks from 0 toward 10 in steps of 1, and passes the validation target at epoch 4."""
    model, x = zero_line(), np.zeros((1, 1))
    options = {"optimizer": SGD(model.parameters(), 1.0), "validation": (x, [4.0]), "patience": 3}
    history = rl.fit(model, (x, [10.0]), loss=nn.L1Loss(), epochs=epochs, **options)
    assert (len(history["loss"]), history.best_epoch, model.bias.item()) == (run, 4, 4.0)


def test_penalties_add_their_gradient_to_weights_only():
    model = nn.Linear(2, 1)
    model.load_state_dict({"weight": np.array([[2.0, -3.0]]), "bias": np.ones(1)})
    data, optimizer = (np.zeros((4, 2)), np.ones(4)), SGD(model.parameters(), 1.0)
    history = rl.fit(model, data, loss=nn.MSELoss(), optimizer=optimizer, epochs=1, l1=0.5, l2=0.1)
    np.testing.assert_allclose(model.weight.detach().numpy(), [[1.1, -1.9]], rtol=1e-6)
    assert model.bias.item() == 1 and history["loss"] == [0]


def trained(model, data, **options):
    history = rl.fit(model, data, optimizer=lambda p: SGD(p, 0.1), epochs=3, seed=0, **options)
    return np.concatenate([*(p.detach().numpy().ravel() for p in model.parameters()), history["loss"]])


@pytest.mark.parametrize("loss", [CE, F.cross_entropy, lambda z, y: F.cross_entropy(z, y, reduction="none")])
def test_class_and_sample_weights_equal_a_weighted_loss(blobs, network, loss):
    data, weights = (blobs[0][:70], blobs[1][:70]), 70 / (3 * np.array([30, 30, 10]))
    expected = trained(network(), data, loss=nn.CrossEntropyLoss(rl.tensor(weights).float()))
    for options in [
        {"class_weight": "balanced"},
        {"class_weight": weights.tolist()},
        {"class_weight": {2: 3}},
        {"sample_weight": weights[data[1]]},
    ]:
        np.testing.assert_allclose(trained(network(), data, loss=loss, **options), expected, atol=1e-6)
    assert CE.reduction == "mean"


@pytest.mark.parametrize(("loss", "width"), [(nn.BCEWithLogitsLoss(), 1), (nn.MSELoss(), 2)])
def test_a_sample_weight_counts_like_repeats(blobs, loss, width):
    x, y, repeats = blobs[0], (blobs[0][:, :width] > 1).squeeze(), np.arange(90) % 3
    results = []
    for data, weights in [((x, y), repeats), ((x.repeat(repeats, 0), y.repeat(repeats, 0)), None)]:
        rl.manual_seed(0)
        results.append(trained(nn.Linear(5, width), data, loss=loss, batch_size=200, sample_weight=weights))
    np.testing.assert_allclose(*results, atol=1e-6)


def test_labels_in_any_form_give_the_same_run(blobs, network):
    x, y = blobs
    options = {"loss": CE, "validation": 0.2, "class_weight": [1, 2, 3]}
    expected = trained(network(), blobs, **options)
    for labels in (y[:, None], np.float64(y), np.eye(3)[y], np.eye(3, dtype=bool)[y]):
        np.testing.assert_allclose(trained(network(), (x, labels), **options), expected, atol=1e-6)


def test_a_model_that_squeezes_trains_on_a_lone_last_row(blobs):
    class Squeezes(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    model, data, loss = Squeezes(5, 1), (blobs[0][:33], blobs[1][:33]), nn.BCEWithLogitsLoss()
    history = rl.fit(model, data, loss=loss, optimizer=SGD(model.parameters(), 0), epochs=1)
    assert history["loss"] == pytest.approx([rl.evaluate(model, data, loss=loss)["loss"]])


def test_a_batch_of_ignored_labels_is_passed_over(blobs, network):
    model, y = network(), np.where(np.arange(90) % 10, -100, blobs[1])
    history = rl.fit(model, (blobs[0], y), loss=CE, optimizer=SGD(model.parameters(), 0), batch_size=2)
    scores = rl.evaluate(model, (blobs[0][::10], y[::10]), loss=CE)
    assert {name: history[name][0] for name in scores} == pytest.approx(scores)


def test_schedulers_step_at_their_own_pace(blobs, network):
    def run(make, **options):
        model = network()
        scheduler = make(SGD(model.parameters(), 0.5))
        return scheduler, rl.fit(model, blobs, loss=CE, scheduler=scheduler, epochs=3, **options)

    assert run(lambda o: lr_scheduler.StepLR(o, 1, 0.5))[1]["lr"] == [0.5, 0.25, 0.125]
    assert run(lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=9))[0].last_epoch == 9
    scheduler, history = run(lambda o: lr_scheduler.ReduceLROnPlateau(o, threshold=0), validation=0.2)
    assert scheduler.best == min(history["val_loss"])
    with pytest.raises(ValueError, match="3 epochs of 3 batches need 9"):
        run(lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=3))


def test_augmentation_differs_by_sample_and_epoch_and_spares_validation(network):
    spy, data = Spy(network()), (np.zeros((8, 5)), np.arange(8) % 3)
    steps = [lambda x: x + rl.rand_like(x), lambda x: np.asarray(x, np.float64) + 1]
    rl.fit(spy, data, loss=CE, epochs=2, batch_size=4, augment=steps, validation=data)
    seen = np.concatenate(spy.seen[True])
    assert len(set(seen)) == 16 and seen.min() >= 1 and not np.concatenate(spy.seen[False]).any()


def test_transforms_may_fuse_and_offer_a_part_for_validation(network):
    class Shift:
        def __init__(self, amount):
            self.amount = amount

        def __call__(self, x):
            return x + self.amount

        def then(self, other):
            return Shift(10 * self.amount + other.amount)

        def for_validation(self):
            return Shift(-self.amount)

    spy, data = Spy(network()), (np.zeros((2, 5)), [0, 1])
    rl.fit(spy, data, loss=CE, epochs=1, augment=[Shift(1), Shift(2)], validation=data)
    assert (spy.seen[True][0][0], spy.seen[False][0][0]) == (12, -12)


def test_a_model_that_writes_to_its_input_leaves_the_data_alone(blobs):
    before, model = blobs[0].copy(), nn.Sequential(nn.ReLU(inplace=True), nn.Linear(5, 3))
    rl.fit(model, blobs, loss=CE, epochs=1, validation=blobs)
    rl.predict(model, blobs[0])
    np.testing.assert_array_equal(blobs[0], before)


def test_callbacks_see_each_epoch_and_can_stop(blobs, network):
    calls = []
    callbacks = [lambda *arguments: calls.append(arguments) or 7, lambda epoch, _: epoch == 3]
    history = rl.fit(network(), blobs, loss=CE, callbacks=callbacks)
    assert [(epoch, metrics["loss"]) for epoch, metrics in calls] == list(enumerate(history["loss"], 1))
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("prepare", "moves"),
    [
        (lambda model: None, True),
        (lambda model: model.eval(), True),
        (lambda model: model[1].eval(), False),
        (lambda model: model[1].requires_grad_(False), False),
    ],
)
def test_frozen_batch_norm_keeps_its_statistics_and_modes_are_restored(blobs, network, prepare, moves):
    model = network(noisy=True)
    prepare(model)
    modes = [module.training for module in model.modules()]
    with rl.no_grad():
        rl.fit(model, blobs, loss=CE, epochs=2, validation=0.2)
    assert model[1].running_mean.numpy().any() == moves
    assert [module.training for module in model.modules()] == modes


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_data_is_named_before_it_reaches_the_model(blobs, network, bits, bad):
    x, model = blobs[0].copy(), network(noisy=True)
    x[41, 2] = bad
    before = bits(model)
    with pytest.raises(ValueError, match=rf"row 41 of the training data.*{bad} at \[2\]"):
        rl.fit(model, (x, blobs[1]), loss=CE)
    assert bits(model) == before
    with pytest.raises(ValueError, match="row 41 of the validation data"):
        rl.fit(model, blobs, loss=CE, validation=(x, blobs[1]))
    with pytest.raises(ValueError, match=r"row 41 .* target"):
        rl.fit(model, (blobs[0], x[:, :3]), loss=nn.MSELoss())


@pytest.mark.parametrize(
    ("loss", "rate", "batch_size"),
    [
        (nn.MSELoss(), 1e4, 32),
        (lambda z, y: (z * 0).sqrt().sum(), 0.1, 32),
        (lambda z, y: (z * 0).sqrt(), 0.1, 90),
    ],
)
def test_divergence_stops_with_finite_weights(blobs, network, loss, rate, batch_size):
    model, data = network(noisy=True), (blobs[0], blobs[0][:, :3])
    with pytest.raises(FloatingPointError, match=r"epoch \d"):
        rl.fit(model, data, loss=loss, optimizer=SGD(model.parameters(), rate), batch_size=batch_size)
    assert all(np.isfinite(np.array(value)).all() for value in model.state_dict().values())


def test_ctrl_c_stops_within_a_step_and_leaves_a_usable_model(blobs, network):
    calls = []

    def loss(output, y):
        calls.append(None)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return CE(output, y)

    model, state = network(noisy=True).eval(), rl.get_rng_state().tolist()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rl.fit(model, blobs, loss=loss, seed=0)
    signal.signal(signal.SIGINT, handler)
    assert len(calls) == 5 and not model.training and rl.get_rng_state().tolist() == state
    assert np.isfinite(rl.fit(model, blobs, loss=CE, epochs=1)["loss"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": nn.CrossEntropyLoss}, "parentheses"),
        ({"epochs": 1.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"validation": 1}, "between 0 and 1"),
        ({"patience": 2}, "validation"),
        ({"l2": -1}, "l2"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"optimizer": SGD(nn.Linear(1, 1).parameters())}, "none of this model"),
        ({"scheduler": lr_scheduler.StepLR}, "scheduler"),
        ({"class_weight": [1, 2]}, "from 0 to 2"),
        ({"class_weight": {"cat": 2}}, "cat"),
        ({"class_weight": [1, -1, 1]}, "negative"),
        ({"sample_weight": [1, 2]}, r"\(90,\)"),
        ({"sample_weight": np.zeros(90)}, "zero"),
        ({"sample_weight": np.ones(90), "loss": lambda z, y: CE(z, y)}, "for each row"),
        ({"augment": lambda x: None}, "augment must return"),
        ({"callbacks": [1]}, "callback"),
        ({"data": (np.ones((4, 5)), [0, 1])}, "4 rows, but y has 2"),
        ({"data": (np.ones((0, 5)), [])}, "empty"),
        ({"data": (np.ones((2, 5)), ["a", "b"])}, "must be numbers"),
        ({"data": np.ones((2, 5))}, "pair"),
        ({"data": DataLoader([(1, 2)])}, r"loader\.dataset"),
    ],
)
def test_bad_arguments(blobs, network, bits, options, message):
    model = network()
    with pytest.raises((TypeError, ValueError), match=f"^fit.*{message}"):
        rl.fit(model, **{"data": blobs, "loss": CE, **options})
    assert bits(model) == bits(network())
