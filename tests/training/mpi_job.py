"""What each rank runs in test_distributed.py: `mpi_job.py FOLDER JOB [FAULT]`."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import rushlight as rl
from rushlight import nn

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(67, 5)).astype(np.float32), rng.integers(3, size=67)
CE = nn.CrossEntropyLoss()


def network(*middle):
    rl.manual_seed(rl.distributed.rank())  # fit must start from rank 0's weights
    return nn.Sequential(nn.Linear(5, 8), *middle, nn.Tanh(), nn.Linear(8, 3))


def train(model, **options):
    optimizer = rl.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    defaults = {"data": (X, Y), "loss": CE, "optimizer": optimizer, "epochs": 3, "batch_size": 11}
    history = rl.fit(model, **defaults | options)
    return {**model.state_dict(), **{name: np.array(values) for name, values in history.items()}}


def by_hand():
    rl.manual_seed(0)
    model, extra = nn.Linear(5, 3), nn.Parameter(rl.ones(2))
    unused, rank, size = nn.Parameter(rl.ones(1)), rl.distributed.rank(), rl.distributed.world_size()
    loss = CE(model(X[rank:66:size]), Y[rank:66:size])
    (loss if rank else loss + size * extra.sum()).backward()
    rl.distributed.average_gradients([*model.parameters(), unused, extra])
    assert unused.grad is None
    return {"weight": model.weight.grad, "extra": extra.grad}


def compare(folder):
    unseeded, threads = rl.rand(1).item(), rl.get_num_threads()
    regularised, images = network(), nn.Sequential(nn.Flatten(), network())
    equal = {
        "plain": train(network()),
        "stopping": train(network(), validation=0.2, patience=1, epochs=30, l1=1e-3, l2=1e-3),
        "tiny": train(network(), batch_size=2, epochs=1, validation=(X[:1], Y[:1])),
        "weighted loss": train(network(), loss=nn.CrossEntropyLoss(rl.tensor([1.0, 9.0, 0.5]))),
        "weighted rows": train(network(), class_weight="balanced", sample_weight=np.arange(67) % 3),
        "own loss": train(regularised, loss=lambda z, y: CE(z, y).sqrt() + regularised[0].bias.pow(2).sum()),
        "augmented": train(network(), augment=lambda x: x + rl.randn_like(x)),
        "flipped": train(images, data=(X.reshape(67, 1, 1, 5), Y), augment=rl.vision.RandomFlip()),
        "dataset": train(network(), data=list(zip(X, Y, strict=True)), validation=0.3),
        "one rank stops": train(network(), callbacks=lambda *_: rl.distributed.rank() == 0),
        "by hand": by_hand(),
    }
    masks, dropout = [], nn.Dropout()
    dropout.register_forward_hook(lambda _, x, y: masks.append((y == 0).numpy()[0].tolist()))
    noisy = train(network(nn.BatchNorm1d(8), dropout), validation=0.2)
    result = {"equal": equal, "noisy": noisy, "masks": masks, "unseeded": unseeded, "threads": threads}
    rl.save(result, folder / f"rank{rl.distributed.rank()}")


def resume(folder, fault="none"):
    def loss(output, y):
        steps.append(None)
        if rl.distributed.rank() == 1 and len(steps) == 16:  # in the third epoch
            FAULTS[fault]()
        return CE(output, y)

    steps = []
    result = train(network(nn.BatchNorm1d(8), nn.Dropout()), loss=loss, epochs=4, checkpoint=folder / "run")
    if rl.distributed.rank() == 0:
        rl.save({"result": result, "steps": len(steps)}, folder / "result")


def mismatch(folder):
    train(network(), data=(X[rl.distributed.rank() :], Y[rl.distributed.rank() :]))


FAULTS = {
    "none": lambda: None,
    "raise": lambda: 1 / 0,
    "exit": sys.exit,
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
}

if __name__ == "__main__":
    rl.distributed.init()
    rl.distributed.init()
    globals()[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
