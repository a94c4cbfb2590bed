import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.vision import Compose, Normalize, RandomCrop, RandomFlip, RandomRotation

IMAGES = np.random.default_rng(0).random((64, 3, 7, 10), np.float32)
MEAN, STD = np.array([0.1, 0.2, 0.3]), np.array([0.5, 2, 4])
NORMALIZED = (IMAGES - MEAN[:, None, None]) / STD[:, None, None]


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def test_flips():
    np.testing.assert_array_equal(RandomFlip(1)(IMAGES), IMAGES[..., ::-1])
    np.testing.assert_array_equal(RandomFlip(1, horizontal=False, vertical=True)(IMAGES), IMAGES[:, :, ::-1])
    result = RandomFlip()(IMAGES)
    flipped, kept = ((result == other).all((1, 2, 3)) for other in (IMAGES[..., ::-1], IMAGES))
    assert (flipped ^ kept).all()
    assert 20 < flipped.sum() < 44


def test_crops_reach_every_window_of_the_padded_image():
    padded = np.pad(IMAGES[0], [(0, 0), (1, 1), (1, 1)])
    windows = {padded[:, y : y + 8, x : x + 10].tobytes() for y in range(2) for x in range(3)}
    assert {crop.tobytes() for crop in RandomCrop((8, 10), padding=1)(IMAGES[[0] * 100])} == windows


def test_rotation_is_anticlockwise_about_the_centre():
    square = IMAGES[..., :7]
    np.testing.assert_allclose(RandomRotation((90, 90))(square), np.rot90(square, axes=(2, 3)), atol=1e-5)
    np.testing.assert_allclose(RandomRotation((180, 180))(IMAGES), IMAGES[..., ::-1, ::-1], atol=1e-5)


def test_draws_differ_by_sample_and_call_and_follow_the_seed():
    transform, same = RandomRotation(30), IMAGES[[0] * 8]
    first, second = transform(same), transform(same)
    assert len({image.tobytes() for image in (*first, *second)}) == 16
    rl.manual_seed(0)
    np.testing.assert_array_equal(transform(same), first)


def test_a_composition_is_one_pass_with_the_result_of_its_steps(monkeypatch):
    steps = [RandomFlip(), RandomCrop(6, 2), RandomRotation((90, 90)), RandomFlip(), Normalize(MEAN, STD)]
    steps.append(Normalize(0.5, 3))
    expected = nn.Sequential(*steps)(IMAGES)
    warp, calls = rl._native.warp, []
    monkeypatch.setattr(rl._native, "warp", lambda *arguments: calls.append(1) or warp(*arguments))
    rl.manual_seed(0)
    np.testing.assert_allclose(Compose(steps)(IMAGES), expected, atol=1e-5)
    assert len(calls) == 1


def test_steps_that_cannot_share_a_pass_keep_their_order():
    result = Compose([Normalize(MEAN, STD), RandomCrop((9, 12), 1), np.negative, RandomFlip(1)])(IMAGES)
    expected = -np.pad(NORMALIZED, [(0, 0), (0, 0), (1, 1), (1, 1)])[..., ::-1]
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_evaluation_keeps_only_the_central_crop_and_the_normalisation():
    steps = Compose([RandomFlip(1), RandomRotation(40), RandomCrop((5, 6)), Normalize(MEAN, STD)])
    np.testing.assert_allclose(steps.eval()(IMAGES), NORMALIZED[..., 1:6, 2:8], atol=1e-6)


@pytest.mark.parametrize("wrapped", [list, Compose])
def test_fit_gives_validation_data_only_the_fixed_part(wrapped):
    model, seen = nn.Sequential(nn.Flatten(), nn.Linear(90, 2)), {True: [], False: []}
    model.register_forward_pre_hook(lambda module, inputs: seen[module.training].append(np.array(inputs[0])))
    steps = wrapped([RandomFlip(), RandomRotation(40), RandomCrop((5, 6)), Normalize(MEAN, STD)])
    data = (IMAGES, np.arange(64) % 2)
    rl.fit(model, data, loss=nn.CrossEntropyLoss(), epochs=2, batch_size=64, validation=data, augment=steps)
    np.testing.assert_allclose(seen[False], [NORMALIZED[..., 1:6, 2:8]] * 2, atol=1e-6)
    assert len({image.tobytes() for image in np.concatenate([*seen[True], seen[False][0]])}) == 3 * 64


def test_kinds_of_input():
    flip, pixels = RandomFlip(1), (IMAGES * 255).astype(np.uint8)
    np.testing.assert_array_equal(flip(pixels), pixels[..., ::-1].astype(np.float32), strict=True)
    np.testing.assert_array_equal(flip(IMAGES[0]), IMAGES[0, ..., ::-1], strict=True)
    np.testing.assert_array_equal(flip(rl.tensor(IMAGES)).numpy(), IMAGES[..., ::-1])
    assert flip(IMAGES[:0]).shape == (0, 3, 7, 10)


def test_normalize_passes_gradients():
    x = rl.tensor(IMAGES, requires_grad=True)
    result = Normalize(MEAN, STD)(x)
    result.sum().backward()
    np.testing.assert_allclose(result.detach().numpy(), NORMALIZED, atol=1e-6)
    np.testing.assert_allclose(x.grad.numpy()[0, :, 0, 0], 1 / STD)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: RandomFlip(2), "probability"),
        (lambda: RandomCrop(4, -1), "padding"),
        (lambda: RandomRotation(-5), "degrees"),
        (lambda: Normalize(0, 0), "positive std"),
        (lambda: RandomCrop(8)(IMAGES), r"\(8, 8\) does not fit in an image of \(7, 10\)"),
        (lambda: Normalize(MEAN, STD)(IMAGES[:, :1]), "1 channels"),
        (lambda: RandomFlip()(IMAGES[0, 0]), r"got \(7, 10\)"),
        (lambda: RandomFlip()(rl.tensor(IMAGES, requires_grad=True)), "no gradient"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
