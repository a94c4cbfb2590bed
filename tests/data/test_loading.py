from collections import namedtuple

import numpy as np
import pytest

import rushlight as rl
from rushlight.utils import data

Point = namedtuple("Point", "x name")


def rows(count=10):
    return data.TensorDataset(np.arange(count * 2.0).reshape(count, 2), rl.arange(count))


def labels(loader):
    return [y.tolist() for _, y in loader]


@pytest.mark.parametrize("num_workers", [0, 3])
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_come_in_order(drop_last, num_workers):
    loader = data.DataLoader(rows(), 4, drop_last=drop_last, num_workers=num_workers, pin_memory=True)
    assert labels(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]][: 3 - drop_last]
    assert len(loader) == 3 - drop_last


def test_shuffling_differs_by_epoch_and_repeats_by_seed():
    def epochs(**options):
        loader = data.DataLoader(rows(), 10, shuffle=True, **options)
        return labels(loader) + labels(loader)

    rl.manual_seed(1)
    first, second = epochs()
    assert first != second
    assert sorted(first) == list(range(10))
    assert epochs(generator=rl.Generator().manual_seed(1)) == [first, second]


def test_workers_draw_repeatable_numbers_and_pass_errors_on():
    class Noisy(data.Dataset):
        def __len__(self):
            return 12

        def __getitem__(self, index):
            return rl.rand(()), 1 // (index - 20)

    def epoch(num_workers):
        rl.manual_seed(0)
        return [x.item() for x, _ in data.DataLoader(Noisy(), num_workers=num_workers)]

    assert epoch(1) == epoch(4)
    assert len(set(epoch(2))) == 12
    with pytest.raises(ZeroDivisionError):
        list(data.DataLoader(Noisy(), sampler=[1, 20], num_workers=2))


def test_get_batch_never_bypasses_a_subclass():
    class Negated(data.TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, -y.item()

    class Shifted(data.Subset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, y + 100

    negated = Negated(*rows().tensors)
    assert labels(data.DataLoader(data.Subset(negated, rl.tensor([3, 1])), 2)) == [[-3, -1]]
    assert labels(data.DataLoader(Shifted(rows(), [3, 1]), 2)) == [[103, 101]]


def test_collation_keeps_structure_and_dtypes():
    sample = {"point": Point(np.ones(2, np.float32), "a"), "pair": (1, 0.5), "flag": True}
    batch = data.default_collate([sample] * 3)
    assert (batch["point"].x.shape, list(batch["point"].name)) == ((3, 2), ["a"] * 3)
    tensors = [batch["point"].x, *batch["pair"], batch["flag"]]
    assert [tensor.dtype for tensor in tensors] == [rl.float32, rl.int64, rl.float64, rl.bool]
    assert data.default_collate([rl.ones(2, requires_grad=True)] * 2).requires_grad
    with pytest.raises(ValueError, match=r"\(2,\), \(3,\)"):
        data.default_collate([rl.ones(2), rl.ones(3)])


def test_custom_batching():
    assert list(data.DataLoader(range(5), 2, collate_fn=sum)) == [1, 5, 4]
    assert list(data.DataLoader("abc", None)) == ["a", "b", "c"]
    assert labels(data.DataLoader(rows(), batch_sampler=[[9], [2, 4]])) == [[9], [2, 4]]
    assert labels(data.DataLoader(rows(2), 2, sampler=np.array([1, 0], np.uint8))) == [[1, 0]]
    assert labels(data.DataLoader(rows(0), 2, shuffle=True)) == []


def test_samplers():
    rl.manual_seed(0)
    assert sorted(data.SubsetRandomSampler([7, 2, 4])) == [2, 4, 7]
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    counts = np.bincount(list(data.WeightedRandomSampler(rl.tensor([1.0, 0.0, 3.0]), 4000)))
    np.testing.assert_allclose(counts, [1000, 0, 3000], rtol=0.1)


@pytest.mark.parametrize(
    ("lengths", "sizes"), [([7, 3], [7, 3]), ([0.35, 0.35, 0.3], [4, 3, 3]), ([10], [10])]
)
def test_random_split_uses_each_sample_once(lengths, sizes):
    parts = data.random_split(rows(), lengths, rl.Generator().manual_seed(0))
    assert [len(part) for part in parts] == sizes
    assert sorted(y.item() for part in parts for _, y in part) == list(range(10))


@pytest.mark.parametrize(
    "make",
    [
        lambda: data.TensorDataset(rl.ones(2), rl.ones(3)),
        lambda: data.random_split(rows(), [5, 4]),
        lambda: data.random_split(rows(), [11, -1]),
        lambda: data.DataLoader(rows(), 0),
        lambda: data.DataLoader(rows(), shuffle=True, sampler=[0]),
        lambda: data.WeightedRandomSampler([0, 0], 1),
    ],
)
def test_bad_arguments_raise(make):
    with pytest.raises(ValueError, match=r"^\w+: "):
        make()
