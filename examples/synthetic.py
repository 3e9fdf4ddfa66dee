"""A made-up motor book whose true frequency and severity are known."""

import numpy as np
import pandas as pd

REGIONS = {"Central": 0.0, "East": -0.08, "North": -0.15, "South": 0.12, "West": 0.05}
VEHICLE_GROUPS = {"A": -0.15, "B": -0.05, "C": 0.0, "D": 0.12, "E": 0.3}
POSTCODES = 200


def postcodes() -> pd.DataFrame:
    """The same map for every book: each postcode's region, people per km², share of policies and own effect."""
    random = np.random.default_rng(0)
    density = np.exp(random.normal(5.8, 1.3, POSTCODES)).round()
    return pd.DataFrame(
        {
            "postcode": [f"{1001 + 97 * index:05d}" for index in range(POSTCODES)],
            "region": np.repeat(list(REGIONS), POSTCODES // len(REGIONS)),
            "density": density,
            "share": np.sqrt(density) / np.sqrt(density).sum(),
            "effect": random.normal(0, 0.15, POSTCODES),
        }
    )


def motor_book(rows: int = 20_000, seed: int = 0) -> pd.DataFrame:
    """One row per vehicle and year, with its exposure, claim count and total claim amount."""
    random = np.random.default_rng(seed)
    places = postcodes()
    place = places.iloc[random.choice(POSTCODES, rows, p=places["share"])].reset_index(drop=True)
    book = pd.DataFrame(
        {
            "policy_id": [f"P{index + 1:07d}" for index in range(rows)],
            "year": random.integers(2022, 2027, rows),
            "age": (18 + 68 * random.beta(1.6, 2.4, rows)).astype(int),
            "vehicle_age": np.minimum(random.gamma(2.0, 3.5, rows), 25).astype(int),
            "vehicle_group": random.choice(list(VEHICLE_GROUPS), rows, p=[0.2, 0.25, 0.3, 0.15, 0.1]),
            "fuel": random.choice(["Diesel", "Electric", "Petrol"], rows, p=[0.3, 0.15, 0.55]),
            "mileage": np.clip(random.gamma(4.0, 2.5, rows), 0.5, 40).round(1),
            "region": place["region"],
            "postcode": place["postcode"],
            "density": place["density"],
            "exposure": np.minimum(random.uniform(0.05, 1.8, rows), 1).round(3),
        }
    )
    group = book["vehicle_group"].map(VEHICLE_GROUPS)
    frequency = np.exp(
        -2.3
        + 1.1 * np.exp(-(book["age"] - 18) / 6)
        + 0.02 * np.maximum(book["age"] - 68, 0)
        + 0.3 * np.log(book["mileage"] / 10)
        + 0.08 * (np.log(book["density"]) - 6)
        + book["region"].map(REGIONS)
        + place["effect"]
        + group / 2
    )
    severity = np.exp(
        7.7 + group - 0.025 * book["vehicle_age"] + 0.15 * (book["fuel"] == "Electric") + 0.03 * (book["year"] - 2024)
    )
    book["claim_count"] = random.poisson(frequency * book["exposure"])
    book["claim_amount"] = random.gamma(2.0 * book["claim_count"], severity / 2.0).round(2)
    return book


def coordinates() -> pd.DataFrame:
    """Where each postcode lies. Each region surrounds a city, and its riskier postcodes tend to be the nearer ones."""
    places = postcodes()
    risk = 0.08 * np.log(places["density"]) + places["effect"] + np.random.default_rng(1).normal(0, 0.06, POSTCODES)
    rank = risk.groupby(places["region"]).rank(ascending=False)
    distance, bearing = 0.075 * np.sqrt(rank), 2.4 * rank  # a sunflower's spiral, which spreads them evenly
    north = places["region"].map({"North": 0.9, "South": -0.9}).fillna(0) + distance * np.cos(bearing)
    east = places["region"].map({"East": 0.9, "West": -0.9}).fillna(0) + distance * np.sin(bearing)
    return places[["postcode"]].assign(latitude=40 + north, longitude=-100 + 1.3 * east).round(4)
