import copy
import functools
import hashlib
import pickle
import random

import numpy as np
import pytest
import scipy.stats

from rootlast_worker.seeding import iter_rngs, may_read_argument, seed_sample


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**128 - 1, 2**128, 3**200])
@pytest.mark.parametrize(
    "indices", [range(40), range(5, 2**32, 2**27), range(2**32 - 9, 2**32 + 9)]
)
def test_rng_equals_the_documented_generator(seed, indices):
    def draw_values(rng):
        sequence = rng.bit_generator.seed_seq
        return [
            rng.random(),
            [rng.spawn(1)[0].random() for _ in range(2)],
            pickle.loads(pickle.dumps(rng)).spawn(1)[0].random(),
            copy.deepcopy(rng).random(),
            np.random.default_rng(sequence).random(),
            (sequence.entropy, sequence.spawn_key, sequence.generate_state(2).tolist()),
        ]

    assert [draw_values(rng) for rng in iter_rngs(seed, indices)] == [
        draw_values(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,))))
        for index in indices
    ]


def seed_eagerly(index):
    digest = hashlib.sha256(f"7:{index}".encode()).digest()
    return (
        random.Random(int.from_bytes(digest[:16])),
        np.random.RandomState(np.frombuffer(digest, "<u4", offset=16)),
    )


def shuffle_list(generator):
    values = list(range(9))
    generator.shuffle(values)
    return values


@pytest.mark.parametrize(
    "draw",
    [
        lambda python, numpy: (python.random(), numpy.random()),
        lambda python, numpy: (python.gauss(), numpy.randn()),
        lambda python, numpy: (python.randrange(10**30), numpy.randint(10**9)),
        lambda python, numpy: (python.randbytes(4), numpy.bytes(4)),
        lambda python, numpy: (shuffle_list(python), shuffle_list(numpy)),
        lambda python, numpy: (python.getstate(), numpy.get_state()[1].tolist()),
        lambda python, numpy: (python.seed(1), numpy.seed(1), python.random(), numpy.random()),
        lambda python, numpy: (
            python.setstate(random.Random(1).getstate()),
            numpy.set_state(np.random.RandomState(1).get_state()),
            python.random(),
            numpy.random(),
        ),
    ],
)
def test_global_generators_equal_eagerly_seeded_ones(draw):
    for index in range(20):
        seed_sample(7, index)
        if index % 3:
            assert draw(random, np.random) == draw(*seed_eagerly(index))


def test_libraries_that_hold_the_global_generator_see_the_seed():
    seed_sample(7, 3)
    assert scipy.stats.norm.rvs() == seed_eagerly(3)[1].randn()
    seed_sample(7, 4)
    state_copy = copy.deepcopy(scipy.stats.norm.random_state)
    seed_sample(7, 5)
    assert state_copy.random() == seed_eagerly(4)[1].random()
    assert (
        np.random.Generator(np.random.get_bit_generator()).random() == seed_eagerly(5)[1].random()
    )


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda settings, index, rng: {"index": index}, False),
        (lambda settings, index, rng: rng.random(), True),
        (lambda settings, index, rng: (index, rng), True),
        (lambda settings, index, rng: (rng.random() for _ in range(index)), True),
        (lambda settings, index, rng: dict(**locals()), True),
        (lambda *arguments: arguments, True),
        (print, True),
    ],
)
def test_rng_is_skipped_only_if_the_generator_cannot_read_it(function, expected):
    assert may_read_argument(functools.partial(function, {}), 1) == expected
