"""Fusion cannot be observed: random programs give the values and gradients of running each step in turn.

A failure prints the program as a script. To search further, set RUSHLIGHT_EXAMPLES (see conftest.py).
"""

from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusion.events import EVENTS
from fusion.operations import CHAIN, GLUE, new_input
from fusion.program import Program, tally
from rushlight import _native

seeds = st.integers(0, 10**6)


def extend(program, random, stage):
    """Add one random step, and return the position in `CHAIN` that the program has reached."""
    program.live = [value for value in program.live if np.abs(value.runs).max() < 100]
    if not program.live or random.random() < 0.03:
        new_input(program, random)
    x = program.live[-1] if random.random() < 0.7 else random.choice(program.live[-6:])
    kind = random.random()
    if kind < 0.55:
        stage = (stage + random.choice([1, 1, 1, 2, 2, 3, 4])) % len(CHAIN)
        CHAIN[stage](program, x, random)
    else:
        random.choice(GLUE if kind < 0.68 else EVENTS)(program, x, random)
    return stage


def run(seed, steps):
    program, stage = Program(seed), -1
    try:
        for position, step in enumerate(steps):
            # Hypothesis likes to repeat a number; repeats should still be different steps.
            stage = extend(program, Random(f"{seed} {step} {steps[:position].count(step)}"), stage)
        program.model.tracking = True
        for value in [value for value in program.live if value.tracked][-2:]:
            program.backward(value, retain_graph=True)
        program.finish()
    except Exception as error:
        error.add_note("\n".join(program.lines))
        raise


def test_random_programs(convolution):
    @given(seeds, st.lists(seeds, min_size=12, max_size=60), st.sampled_from(_native.instruction_sets()))
    def search(seed, steps, instruction_set):
        _native.use_instruction_set(instruction_set)
        run(seed, steps)

    previous = _native.instruction_set()
    tally.clear()
    try:
        search()
    finally:
        _native.use_instruction_set(previous)
    print(dict(tally))
    # Kinks and refusals must stay the exception, or the search would prove little.
    assert tally["gradients compared"] > 0.6 * tally["gradients"]
    assert tally["backward passes"] > 3 * tally["backward passes refused"]
