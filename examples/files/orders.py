"""Each sample is one order, with one row per order line."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Settings:
    customers: int = 100


def generate(settings: Settings, index: int, rng: np.random.Generator) -> list[dict[str, float]]:
    customer = int(rng.integers(settings.customers))
    prices = rng.lognormal(3, 1, size=rng.integers(1, 5))
    return [
        {"order": index, "line": line, "customer": customer, "price": round(float(price), 2)}
        for line, price in enumerate(prices)
    ]
