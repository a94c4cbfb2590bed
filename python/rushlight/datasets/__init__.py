"""Classic data sets, each as `(x_train, y_train), (x_test, y_test)`.

Inputs are float32, images (N, 1, H, W) in [0, 1]. Labels are int64.
"""

from rushlight.datasets._bundled import IRIS_CLASSES, digits, iris
from rushlight.datasets._mnist import FASHION_MNIST_CLASSES, fashion_mnist, mnist

__all__ = ["FASHION_MNIST_CLASSES", "IRIS_CLASSES", "digits", "fashion_mnist", "iris", "mnist"]
