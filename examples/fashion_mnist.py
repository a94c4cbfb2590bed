"""Train a two-layer CNN on all of Fashion-MNIST: python examples/fashion_mnist.py [FOLDER]"""

import argparse
import math
import time

import rushlight as rl
from rushlight import nn

BATCH = 128

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="the four IDX files (default: Debian's package, or a download)")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

(x, y), test = rl.datasets.fashion_mnist(options.folder)
rl.manual_seed(options.seed)
model = nn.Sequential(
    nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(32, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10),
)  # fmt: skip
loss = nn.CrossEntropyLoss()
optimizer = rl.optim.Adam(model.parameters())
steps = options.epochs * math.ceil(len(x) / BATCH)
scheduler = rl.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=steps)

rl.show_config()
started = time.perf_counter()
rl.fit(model, (x, y), loss=loss, scheduler=scheduler, epochs=options.epochs, batch_size=BATCH)
print(f"trained on {len(x):,} images for {options.epochs} epochs in {time.perf_counter() - started:.1f} s")
print(f"test accuracy: {rl.evaluate(model, test, loss=loss)['accuracy']:.2%}")
