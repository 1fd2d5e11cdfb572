import pandas as pd

from fedmolar.dental.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings
from support.memory import FROZEN, run_in_memory


def test_a_share_of_one_class_has_learnt_nothing(tmp_path):
    manifest = write_cohort(tmp_path / "cohort", PhantomSettings(sites=1, scale=0.4))
    cases = pd.read_csv(manifest, dtype=str).drop_duplicates("patient").reset_index(drop=True)
    cases["split"] = ["train", "test", "validation"] * (len(cases) // 3) + ["train"] * (len(cases) % 3)
    positives = cases.index[(cases.split == "train") & (cases.label != "1")]
    cases.drop(positives[1:]).to_csv(manifest, index=False)
    run_in_memory(tmp_path / "run", manifest, arms=["centralized"], strategy__penalties=[0.3], **FROZEN)
    aucs = pd.read_csv(tmp_path / "run/training/learning-curve.csv").auc
    assert aucs.iloc[0] == 0.5 and aucs.iloc[-1] != 0.5
