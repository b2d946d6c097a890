import functools
import json
from pathlib import Path

import numpy as np


@functools.cache
def load_prices() -> dict[str, float]:
    return json.loads((Path(__file__).parents[1] / "data" / "prices.json").read_text("utf-8"))


def choose_product(rng: np.random.Generator) -> dict[str, object]:
    prices = load_prices()
    product = list(prices)[rng.integers(len(prices))]
    return {"product": product, "price": prices[product]}
