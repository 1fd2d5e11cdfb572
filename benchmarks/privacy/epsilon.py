"""What differential privacy costs `exact` in AUC, over five folds with secure sums.

    python benchmarks/privacy/epsilon.py MANIFEST --out RUN [--plot FILE.png] [--set KEY=VALUE]

Each epsilon is several variants of one run, because its noise is drawn afresh for each. A finished RUN is reused.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from fedmolar import run_study

EPSILONS, DRAWS = (1, 2, 4, 8, 16), "abc"
# The preset and the private fit's constants were checked on the validation cases of split.seed=0.
SETTINGS = ["split.folds=5", "split.fold=all", "split.seed=1", "arms=[exact]", "privacy.secure_sum=true"]


def variants():
    noisy = [f"epsilon-{epsilon}{draw}: {{privacy.epsilon: {epsilon}}}" for epsilon in EPSILONS for draw in DRAWS]
    return f"variants={{default: {{}}, {', '.join(noisy)}}}"


def plot(costs, plain, path):
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes, means = figure.subplots(), costs.groupby("epsilon")[["auc", "auc_low", "auc_high"]].mean()
    axes.axhline(plain, color="0.3", linestyle="--", label="Without noise")
    axes.fill_between(means.index, means["auc_low"], means["auc_high"], alpha=0.15, label="95% interval of one draw")
    axes.plot(means.index, means["auc"], color="C0", label="Mean of the draws")
    axes.plot(costs["epsilon"], costs["auc"], ".", color="C0", label="One draw of the noise")
    axes.set(xscale="log", xlabel="Epsilon of one model (delta 1e-5)", ylabel="Test AUC, mean of five folds")
    axes.set_xticks(EPSILONS, map(str, EPSILONS))
    axes.minorticks_off()
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--set", action="append", default=[], help="as for fedmolar run")
    options = parser.parse_args()
    settings = [*SETTINGS, "analysis.pictures=false", variants(), *options.set]
    study = run_study(options.manifest, options.out, config="exact", settings=settings, resume=options.out.exists())
    costs = study.table("privacy-cost")
    costs = costs.assign(epsilon=costs["filter"].str.split().str[1].astype(float)).sort_values(["epsilon", "variant"])
    print(costs.round(3).to_string(index=False))
    print(costs.groupby("epsilon")["auc"].agg(["mean", "min", "max"]).round(3))
    print(study.table("leaderboard").query("variant == 'default'").round(3).to_string(index=False))
    if options.plot:
        plot(costs, (costs["auc"] - costs["difference"]).mean(), options.plot)


if __name__ == "__main__":
    main()
