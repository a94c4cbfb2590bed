import shutil
from pathlib import Path

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.optim import SGD, Adam, lr_scheduler

SCHEDULES = {
    "none": lambda optimizer: None,
    "step": lambda optimizer: lr_scheduler.StepLR(optimizer, 1, 0.5),
    "one cycle": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=12),
    "plateau": lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, threshold=0.9),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.fixture
def run(blobs):
    def run(model, epochs, schedule="none", **options):
        optimizer = Adam(model.parameters(), 0.05)
        defaults = {
            "data": blobs,
            "loss": nn.CrossEntropyLoss(),
            "optimizer": optimizer,
            "scheduler": SCHEDULES[schedule](optimizer),
            "validation": 0.2,
            "augment": lambda x: x + 0.1 * rl.randn_like(x),
        }
        return rl.fit(model, epochs=epochs, **defaults | options)

    return run


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_resumed_run_equals_an_unbroken_one(run, network, bits, path, schedule):
    expected = run(unbroken := network(noisy=True), 4, schedule)
    run(network(noisy=True), 2, schedule, checkpoint=path)
    assert run(resumed := network(noisy=True, seed=9), 4, schedule, checkpoint=path) == expected
    assert bits(resumed) == bits(unbroken)


def test_early_stopping_carries_over(run, network, bits, path):
    expected = run(unbroken := network(), 99, patience=4, seed=0)
    assert len(expected["loss"]) < 99
    run(network(), expected.best_epoch + 2, patience=4, seed=0, checkpoint=path)
    for _ in range(2):  # the second time there is nothing left to do
        assert run(resumed := network(seed=9), 99, patience=4, checkpoint=path) == expected
        assert bits(resumed) == bits(unbroken)


def test_what_a_callback_changes_is_saved(run, network, bits, path):
    def shrinking(model, epochs, **options):
        run(model, epochs, seed=0, callbacks=lambda *_: model[0].weight.data.mul_(0.5), **options)
        return bits(model)

    shrinking(network(), 2, checkpoint=path)
    assert shrinking(network(), 4, checkpoint=path) == shrinking(network(), 4)


def test_the_last_checkpoint_outlives_divergence(run, network, bits, path):
    def poison(epoch, _):
        if epoch == 2:
            model[0].weight.data.fill_(np.nan)

    model = network()
    with pytest.raises(FloatingPointError, match=r"0\.weight .* epoch 2"):
        run(model, 4, seed=0, checkpoint=path, callbacks=poison)
    assert run(model, 4, checkpoint=path) == run(unbroken := network(), 4, seed=0)
    assert bits(model) == bits(unbroken)


def test_another_run_is_refused(run, blobs, network, bits, path):
    run(network(), 1, seed=0, checkpoint=path)
    saved, relu = path.read_bytes(), network()
    relu[1] = nn.ReLU()
    for model, options, cause in [
        (network(width=9), {}, r"0\.weight of shape \(8, 5\).*\(9, 5\)"),
        (relu, {}, "Tanh.*ReLU"),
        (network(), {"data": (blobs[0] + 1, blobs[1])}, "its data"),
        (network(), {"validation": 0.3}, "validation"),
        (network(), {"optimizer": SGD}, "Adam.*SGD"),
        (network(), {"optimizer": Adam}, "lr=0.05"),
        (network(), {"schedule": "step"}, "scheduler"),
        (network(), {"batch_size": 8}, "batch_size"),
        (network(), {"l2": 0.1}, "l2"),
        (network(), {"class_weight": [1, 2, 3]}, "weighting"),
        (network(), {"seed": 1}, "seed"),
    ]:
        before = bits(model)
        with pytest.raises(ValueError, match=f"another run.*{cause}"):
            run(model, 2, checkpoint=path, **options)
        assert bits(model) == before and path.read_bytes() == saved


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "something else"},
        {"seed": "0"},
        {"history": {"loss": [1.0], "lr": []}},
        {"history": 3},
        {"model": {"0.weight": np.ones(2)}},
        {"best_model": {}},
        {"optimizer": {"state": {}, "param_groups": []}},
        {"scheduler": None},
    ],
    ids=str,
)
def test_a_checkpoint_with_wrong_contents_changes_nothing(run, network, bits, path, change):
    run(network(), 1, "step", checkpoint=path)
    rl.save(rl.load(path) | change, path)
    model = network(seed=1)
    optimizer = Adam(model.parameters(), 0.05)
    with pytest.raises(ValueError, match=r"damaged|not a checkpoint"):
        run(model, 2, checkpoint=path, optimizer=optimizer, scheduler=SCHEDULES["step"](optimizer))
    assert bits(model) == bits(network(seed=1))
    assert not optimizer.state and optimizer.param_groups[0]["lr"] == 0.05


def test_other_files_are_not_overwritten(run, network, path):
    rl.save(network().state_dict(), path)
    for content, cause in [(path.read_bytes(), "not a checkpoint"), (path.read_bytes()[:-4], "truncated")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            run(network(), 1, checkpoint=path)
        assert path.read_bytes() == content


def test_a_missing_folder_is_found_before_training(run, network, bits, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        run(model := network(), 1, checkpoint=tmp_path / "absent" / "run")
    assert bits(model) == bits(network())


def test_a_version_1_checkpoint_resumes(path):
    """The file holds two epochs of this run. With a constant gradient, momentum gives 1, 1.5, 1.75."""
    shutil.copy(Path(__file__).with_name("checkpoint_v1.safetensors"), path)
    model = nn.Linear(1, 1)
    optimizer, data = SGD(model.parameters(), 1.0, momentum=0.5), (np.zeros((1, 1)), [100.0])
    history = rl.fit(model, data, loss=nn.L1Loss(), optimizer=optimizer, epochs=3, checkpoint=path)
    assert history["loss"] == [100, 99, 97.5] and model.bias.item() == 4.25
