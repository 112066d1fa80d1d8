"""A synthetic bank, insurer and telecom that know different things about the same people."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = dict[str, NDArray[Any]]

ROWS = 40_000
LABEL = "defaulted"
SHARED = ["sex", "age_band"]
OWN = {
    "bank": ["income", "overdraft", "account"],
    "insurer": ["claims", "policy", "years_insured"],
    "telecom": ["late_bills", "plan", "monthly_spend"],
}
STUDY = {"peers": list(OWN), "layout": "vertical", "label": LABEL, "shared": SHARED}


def people(rows: int, seed: int) -> Table:
    """The joined table, which in real life nobody holds. A hidden strain links its columns."""
    rng = np.random.default_rng(seed)
    strain, age = rng.normal(size=rows), rng.integers(4, size=rows)
    income = np.exp(rng.normal(10.3 + 0.1 * age - 0.12 * strain, 0.45)).round(-1)
    overdrawn = rng.random(rows) < 0.25 + 0.1 * np.tanh(strain)
    overdraft = (overdrawn * rng.lognormal(6, 1, rows)).round(2)
    account, policy, plan = (rng.choice(3, rows, p=[0.5, 0.3, 0.2]) for _ in range(3))
    claims = rng.poisson(0.6 * np.exp(0.3 * strain))
    years = np.minimum(rng.exponential(3 + 2 * age), 40).round()
    late = rng.binomial(12, 0.08 + 0.04 * np.tanh(strain))
    spend = rng.gamma(6, 6 + 2 * plan).round(2)
    risk = (
        -1.1 * np.log(income / 35_000)
        + 0.15 * np.log1p(overdraft)
        + 0.55 * claims
        - 0.45 * np.log1p(years)
        + 0.55 * late
        + 0.5 * np.log(spend / 45) ** 2
        + 0.4 * ((account == 1) - (policy == 2) * 1.5 + (plan == 1))
        - 0.15 * age
    )
    return {
        "sex": rng.choice(["female", "male"], rows),
        "age_band": np.array(["18-29", "30-44", "45-59", "60+"])[age],
        "income": income,
        "overdraft": overdraft,
        "account": np.array(["standard", "basic", "premium"])[account],
        "claims": claims,
        "policy": np.array(["car", "home", "life"])[policy],
        "years_insured": years,
        "late_bills": late,
        "plan": np.array(["contract", "prepaid", "family"])[plan],
        "monthly_spend": spend,
        LABEL: np.where(rng.logistic(size=rows) < risk - 2.2, "yes", "no"),
    }


def write_table(table: Table, path: Path) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table)
        writer.writerows(zip(*(column.tolist() for column in table.values()), strict=True))
    return path


def write_tables(folder: Path) -> dict[str, Path]:
    """Each organisation's file, with its rows in an order of its own and no identifier."""
    joined, rng = people(ROWS, seed=0), np.random.default_rng(1)
    paths = {}
    for name, own in OWN.items():
        order = rng.permutation(ROWS)
        view = {column: joined[column][order] for column in [*SHARED, *own, LABEL]}
        paths[name] = write_table(view, folder / f"{name}.csv")
    return paths
