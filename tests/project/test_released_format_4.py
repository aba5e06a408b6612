"""Model files of format 4, as written at f34f390, give the answers that they gave then."""

import pandas as pd
import pytest

from support import ROOT

FOLDER = ROOT / "tests" / "fixtures" / "f34f390"


@pytest.mark.parametrize("name", ["numbers", "classes", "fixed", "forecast"])
def test_a_model_keeps_its_predictions_and_probabilities(contnet, name):
    before = pd.read_csv(FOLDER / f"{name}.csv")
    flags = ["--proba"] if before.shape[1] > 1 else []
    contnet("predict", FOLDER / f"{name}.npz", FOLDER / "new-rows.csv", "-o", "now.csv", *flags)
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), before, rtol=1e-4)
    assert "shop" in contnet("inspect", FOLDER / f"{name}.npz").out
