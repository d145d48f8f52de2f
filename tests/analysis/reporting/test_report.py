import os
import re
import shutil
import xml.dom.minidom
from base64 import b64decode

import numpy as np
import pytest

import svmstudy
from helpers import chunk_files, overwrite, study
from svmstudy import analysis
from svmstudy.store.catalogue import Catalogue
from svmstudy.store.chunks import Address

HOSTILE = "=a_<b>$x^$ & 5%"


@pytest.mark.slow
def test_the_report_draws_lins_figures_needs_no_other_file_and_keeps_labels_as_text(run, tmp_path):
    method = {
        "loss": "hinge",
        "kernel": {"name": "gaussian", "sigma": [0.1, 0.2, 0.3]},
        "n_lambda": [1, 0.1, 0.01],
        "select": "gckl",
    }
    scenario = study(
        replicates=4, n=[20, 30, 40], methods={HOSTILE: method}, description="<script>1</script>"
    )
    run(scenario, tmp_path / "s.zarr")
    page = analysis.report(tmp_path / "s.zarr", figures=tmp_path / "figures").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert "=a_&lt;b&gt;$x^$ &amp; 5%" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert re.findall(r'<h2 id="(\w+)"', page) == [
        "result",
        "findings",
        "design",
        "figures",
        "tables",
    ]
    for image in re.findall(r'base64,([^"]+)"', page):
        assert xml.dom.minidom.parseString(b64decode(image)).documentElement.tagName == "svg"
    names = [path.stem for path in (tmp_path / "figures").glob("*.pdf")]
    for kind in (
        "p",
        "tuned-fits",
        "gckl",
        "fits-n_lambda",
        "gckl-surface",
        "fits-sigma",
        "heat-map",
    ):
        assert any(name.endswith(f"-{kind}") for name in names), kind


@pytest.fixture(scope="module")
def full(stored):
    return stored(study({"n_lambda": [1, 0.1, 0.01]}, replicates=4, n=[10, 20, 30, 40]))


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "removed", [slice(None), slice(0, 1), slice(4, 6)], ids=["all", "a block", "a size"]
)
def test_a_store_that_is_still_filling_is_summarised_and_reported(full, tmp_path, removed, command):
    shutil.copytree(full, tmp_path / "s.zarr")
    gone = chunk_files(tmp_path / "s.zarr")[removed]
    for path in gone:
        path.unlink()
    missing = f"{6 * len(gone)} of 48 fits have not run"
    assert missing in command("summary", tmp_path / "s.zarr").out
    assert missing in analysis.report(tmp_path / "s.zarr").read_text()
    assert (
        f"{48 - 6 * len(gone)} of 48 fits done"
        in command("status", tmp_path / "s.zarr", expect=1).out
    )


@pytest.mark.slow
def test_a_sweep_whose_first_cell_has_no_results_is_reported(run, tmp_path):
    method = {"loss": {"name": "hinge", "q": [1, 2]}, "metrics": ["default", "sup_error"]}
    distribution = {"p": "0.5 + a * sin(2*pi*x)", "parameters": {"a": [0.4, 0.2]}}
    store = tmp_path / "s.zarr"
    run(study(method | {"select": "sup_error"}, distribution, n=[20, 30, 40]), store)
    for path in chunk_files(store):
        if path.name.split(".")[3] == "0":
            path.unlink()
    page = analysis.report(store).read_text()
    assert "At a = 0.2, loss q = 2." in page
    assert "excess_risk is missing for 6 of 12 fits, since it, or the tuning metric" in page
    rates = analysis.rate_table(store, "SUP_ERROR")
    assert rates.frame["estimate"].notnull().tolist() == [False, False, False, True]
    assert "there are 0 at dist_a = 0.4, loss_q = 1" in "".join(rates.warnings)


def fail(values, where):
    values[where] = np.nan
    values[..., -1][where] = svmstudy.Status.FAILED


HARMS = {
    "all failed": lambda values: fail(values, np.s_[:]),
    "one width is left": lambda values: fail(values, np.s_[:, 1:]),
    "infinite scores": lambda values: values[..., :-1].fill(np.inf),
    "no scores": lambda values: values[..., :-1].fill(np.nan),
}


@pytest.fixture(scope="module")
def unharmed(stored):
    method = {"kernel": {"name": "gaussian", "sigma": [0.1, 0.2]}, "metrics": ["excess_risk"]}
    scenario = study(method, n=[8, 10, 12])
    scenario["methods"]["sound"] = scenario["methods"]["m"] | {"kernel": "linear", "n_lambda": 1}
    return stored(scenario)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this replay does not reproduce", "error::UserWarning")
@pytest.mark.parametrize("harm", HARMS)
def test_every_output_is_made_whatever_has_failed(unharmed, tmp_path, command, harm):
    store = shutil.copytree(unharmed, tmp_path / "s.zarr")
    array = Catalogue.at(store).array("d/m")
    note = {"n": 8, "replicate": 0, "cell": {}, "setting": {}, "message": "MemoryError"}
    for address in (Address(size, 0, 0) for size in range(3)):
        values = array.read(address).copy()
        HARMS[harm](values)
        overwrite(array, address, values, [note])
    said = {"infinite scores": "is infinite for 6 of 6", "no scores": "is missing for"}
    for name in ("summary", "rates", "compare"):
        assert "Warning: d/m" in command(name, store).out
    assert command("export", store, "--tuned").out.count("\n") == 13
    page = analysis.report(store).read_text()
    assert said.get(harm, "fits failed, and are left out") in page
    assert "sound: at n = 12 the mean excess risk is" in page


@pytest.mark.slow
def test_a_refit_that_raises_costs_the_report_only_its_figures_of_samples(
    run, tmp_path, monkeypatch
):
    def hungry(s, t):
        if os.environ.get("SHORT_OF_MEMORY") and len(s) == 9:
            raise MemoryError("3.7 GB")
        return 1 + s @ t.T

    scenario = study({"kernel": hungry, "n_lambda": 1}, n=9)
    run(scenario, tmp_path / "s.zarr")
    monkeypatch.setenv("SHORT_OF_MEMORY", "1")
    page = analysis.report(tmp_path / "s.zarr", scenario=scenario).read_text()
    assert "No single samples are drawn: fitting one again raised MemoryError" in page
    assert "m: at n = 9 the mean excess risk is" in page


@pytest.mark.slow
def test_the_report_takes_no_parameter_of_a_kernel_for_the_penalty(run, tmp_path):
    def kernel(s, t, scale=1.0):
        return np.exp(-np.square(s - t.T) / scale)

    scenario = study({"kernel": {"name": kernel, "scale": [0.1, 1]}}, n=9)
    run(scenario, tmp_path / "s.zarr")
    page = analysis.report(tmp_path / "s.zarr", scenario=scenario).read_text()
    assert re.search("GCKL and twice the error rate, for replicate 0 at n = 9, scale = ", page)
