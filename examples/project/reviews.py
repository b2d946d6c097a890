"""Each sample is one product review by a fictitious customer."""

from dataclasses import dataclass

import numpy as np
from shop.catalog import choose_product
from shop.customers import create_customer, write_review


@dataclass
class Settings:
    max_sentences: int = 3


def generate(settings: Settings, index: int, rng: np.random.Generator) -> dict[str, object]:
    sentence_count = int(rng.integers(1, settings.max_sentences + 1))
    return {
        "review_id": index,
        **create_customer(),
        **choose_product(rng),
        "stars": int(rng.integers(1, 6)),
        "text": write_review(sentence_count),
    }
