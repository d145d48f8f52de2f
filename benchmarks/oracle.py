"""The bias of an oracle on few test points, against 2^18 of them.

python benchmarks/oracle.py [REPLICATES]
"""

import sys
from tempfile import TemporaryDirectory

import xarray as xr

import svmstudy
from svmstudy import analysis


def scores(dimension: int, points: int, replicates: int, **rule: str) -> xr.Dataset:
    method = {
        "loss": "hinge",
        "kernel": {"name": "gaussian", "sigma": [k * dimension**0.5 for k in (0.5, 1, 2)]},
        "n_lambda": {"from": 6, "to": -4, "base": 2},
        "metrics": ["excess_risk"],
    }
    scenario = {"seed": 1, "n": 800, "points": points, "replicates": replicates, "block": 2}
    scenario["distributions"] = {"d": {"name": "twonorm", "dimension": dimension}}
    with TemporaryDirectory() as folder:
        tree = svmstudy.run(
            scenario | {"methods": {"m": method | rule}}, out=f"{folder}/s.zarr", workers=1
        )
        return tree["d/m"].to_dataset().load()


def main(replicates: int = 40) -> None:
    print("dimension, points, chosen by: mean less its true value; true value less the best")
    for dimension in (5, 20):
        exact = scores(dimension, 2**18, replicates)["excess_risk"]
        best = exact.min(["sigma", "n_lambda"])
        for points in (2**12, 2**14):
            both = scores(dimension, points, replicates, select="excess_risk")
            for name, data in (
                ("first set", both.drop_vars("excess_risk_second_set")),
                ("second set", both),
            ):
                tuned = analysis.select(data)
                true = exact.sel(sigma=tuned["sigma"], n_lambda=tuned["n_lambda"])
                gaps = [
                    (gap / best.mean()).values for gap in (tuned["excess_risk"] - true, true - best)
                ]
                said = (
                    f"{gap.mean():+.1%} ± {gap.std(ddof=1) / gap.size**0.5:.1%}" for gap in gaps
                )
                print(f"{dimension}, {points}, {name}: {'; '.join(said)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
