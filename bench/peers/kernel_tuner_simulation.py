"""Kernel Tuner's strategies, with their default settings, in its simulation mode."""

import contextlib
import gzip
import io
import json
import random
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.support.errors import BenchError

# All but brute_force; nsga2 and nsga3, which are for several objectives; and pyatf_strategies,
# which fails with the pyATF on PyPI.
STRATEGIES = (
    "random_sample minimize basinhopping diff_evo genetic_algorithm greedy_mls ordered_greedy_mls "
    "greedy_ils dual_annealing mls pso simulated_annealing firefly_algorithm bayes_opt "
    "hybrid_vndx adaptive_tabu_greywolf skopt"
).split()


@dataclass(frozen=True)
class Simulation:
    cache: Path
    header: dict[str, Any]
    restrictions: list[str]

    def best_ms(self, strategy: str, trials: int, seed: int) -> float:
        from kernel_tuner import tune_kernel

        random.seed(seed)
        np.random.seed(seed)
        name, parameters = self.header["kernel_name"], self.header["tune_params"]
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            results, _ = tune_kernel(
                name,
                f"__global__ void {name}() {{}}",
                self.header["problem_size"],
                [],
                parameters,
                restrictions=list(self.restrictions),
                cache=str(self.cache),
                simulation_mode=True,
                quiet=True,
                strategy=strategy,
                strategy_options={"max_fevals": trials},
                seed=seed,
            )
        return float(min(x["time"] for x in results if x and isinstance(x.get("time"), float)))


def conditions_of(path: Path, names: list[str]) -> list[str]:
    """From the specification beside the cache that has the same parameters."""
    for specification in path.parent.glob("*.t1.json"):
        space = json.loads(specification.read_text())["ConfigurationSpace"]
        if {parameter["Name"] for parameter in space["TuningParameters"]} == set(names):
            return [condition["Expression"] for condition in space["Conditions"]]
    raise BenchError(f"Kernel Tuner needs the conditions of {path}; put its *.t1.json beside it")


def prepare(path: Path, folder: Path) -> Simulation:
    """Each search reads the cache anew, so it gets a copy without the samples."""
    with gzip.open(path) as file:
        header = json.load(file)
    names = header["tune_params_keys"]
    entries = {key: {n: x[n] for n in (*names, "time")} for key, x in header.pop("cache").items()}
    copy = folder / path.stem
    copy.write_text(json.dumps(header | {"cache": entries}))
    return Simulation(copy, header, conditions_of(path, names))
