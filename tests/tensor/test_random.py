import pickle
import threading

import numpy as np
import pytest

import rushlight as rl
from rushlight._random import next_key, private_stream

DRAWS = [
    "rl.rand(50, generator=g)", "rl.randn(5, 10, generator=g)", "rl.randint(100, (50,), generator=g)",
    "rl.randperm(50, generator=g)", "rl.normal(1, 2, (50,), generator=g)",
    "rl.empty(50).uniform_(generator=g)",
    "rl.randn_like(rl.ones(50), generator=g)", "rl.full((50,), 0.5).bernoulli(generator=g)",
    "rl.multinomial(rl.ones(50), 20, generator=g)", "rl.empty(50).random_(9, generator=g)",
]  # fmt: skip


@pytest.mark.parametrize("draw", DRAWS)
def test_a_seed_repeats_the_draws_and_a_generator_leaves_the_stream_alone(draw):
    def twice(g=None):
        return [eval(draw, {"rl": rl, "g": g}).tolist() for _ in range(2)]

    rl.manual_seed(3)
    first = twice()
    assert first[0] != first[1]
    rl.manual_seed(3)
    assert twice(rl.Generator().manual_seed(4)) != first
    assert twice() == first == twice(rl.Generator().manual_seed(3))


def test_state_restores_the_stream():
    rl.manual_seed(-1)
    next_key()
    state = pickle.dumps(rl.get_rng_state())
    expected = next_key()
    rl.manual_seed(0)
    rl.set_rng_state(pickle.loads(state))
    assert next_key() == expected and rl.initial_seed() == 2**64 - 1
    with pytest.raises(ValueError, match="set_rng_state"):
        rl.set_rng_state(rl.zeros(16))


def test_neighbouring_seeds_share_no_keys():
    streams = [rl.Generator().manual_seed(seed) for seed in range(30)]
    assert len({stream.next_key() for stream in streams for _ in range(30)}) == 900


def test_a_private_stream_belongs_to_its_thread():
    rl.manual_seed(1)
    shared, own, keys = rl.Generator().manual_seed(1), rl.Generator().manual_seed(2), []
    with private_stream(2):
        thread = threading.Thread(target=lambda: keys.append(next_key()))
        thread.start()
        thread.join()
        keys.append(next_key())
    assert [*keys, next_key()] == [shared.next_key(), own.next_key(), shared.next_key()]


def test_distributions():
    rl.manual_seed(0)
    n = 40_000
    error = 4 / n**0.5  # four standard errors of a mean, per unit of standard deviation
    for x, mean, std in [
        (rl.rand(n), 0.5, 12**-0.5),
        (rl.empty(n).uniform_(-3, 1), -1, 4 * 12**-0.5),
        (rl.randn(n, dtype=rl.float64), 0, 1),
        (rl.empty(n).normal_(5, 2), 5, 2),
        (rl.normal(rl.ones(n), 3), 1, 3),
        (rl.randint(2, 4, (n,)).float(), 2.5, 0.5),
        (rl.empty(n).bernoulli_(0.2), 0.2, 0.4),
        (rl.multinomial(rl.tensor([4.0, 1, 0]), n, True).float(), 0.2, 0.4),
        (rl.multinomial(rl.tensor([4.0, 1, 0]).expand(n, 3), 2)[:, 0].float(), 0.2, 0.4),
    ]:
        assert [x.mean().item(), x.std().item()] == pytest.approx([mean, std], abs=error * std)
    assert rl.rand(n, dtype=rl.float16).max() < 1
    assert np.array_equal(rl.randperm(9).sort().values, range(9))


def test_shapes_and_dtypes():
    assert [x.shape for x in (rl.rand(()), rl.randn(()), rl.randint(3, ()), rl.normal(0, 1, ()))] == [()] * 4
    assert (rl.randn(1).dtype, rl.randint(high=2, size=(1,)).dtype) == (rl.float32, rl.int64)
    assert rl.rand_like(rl.ones(1).double(), requires_grad=True).dtype == rl.float64
