"""The checks of an export can fail, say what they covered, and leave a file that `attick verify` passes."""

import subprocess

import pytest
import torch
from torch import nn

import attick
import family
import random_modules
from attick._torch import ops
from attick._torch.rules import RULES
from family import Net, plain
from parity import assert_close
from test_replay import COMMAND
from untouched import assert_exports_equal, book_rows, export, file_answers, module_answers

pytestmark = pytest.mark.filterwarnings("ignore::attick.ExportWarning")


def test_a_random_module_is_refused_or_equal(path):
    counts = random_modules.outcomes(range(45), path)
    print(dict(counts))
    assert set(counts) == {"equal", "refused"}
    assert counts["equal"] > 2 * counts["refused"]


WRONG_RULES = {
    "gelu": (nn.GELU(), lambda out, x: ops.unary("gelu_tanh", x)),
    "tanh": (nn.Tanh(), lambda out, x: ops.binary("mul", ops.unary("tanh", x), 1.00005)),
    "ge": (plain(lambda x: (x >= x.flip(-1)).float()), lambda out, a, b: ops.binary("less", b, a)),
    "sign": (plain(torch.sign), lambda out, x: ops.where(ops.binary("less", x, 0), -1, 1)),
    "exp": (plain(lambda x: x.exp() * 1e-9), lambda out, x: ops.unary("softplus", x)),
}


@pytest.mark.parametrize("window", [None, 5])
@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_wrong_rule_fails_the_export(name, window, path, monkeypatch):
    module, wrong = WRONG_RULES[name]
    export(module, torch.zeros(5, 4), path, window)
    path.unlink()
    monkeypatch.setitem(RULES, name, wrong)
    with pytest.raises(attick.ExportError, match="would differ from the module.*translates it wrongly"):
        export(module, torch.zeros(5, 4), path, window)
    assert not path.exists()


@pytest.mark.parametrize("source", ["example", "rows", "recipe", "feed"])
def test_what_only_real_rows_show_is_caught_on_them(source, path, tmp_path, monkeypatch):
    monkeypatch.setitem(RULES, "abs", lambda out, x: ops.binary("min", ops.unary("abs", x), 9))
    module, zeros, rows = plain(torch.abs), torch.zeros(8, 4), book_rows(1, "raw_levels", 50)
    export(module, zeros, path)
    # Only the feed has a spread of over 9, so the simulator's rows do not show the fault first.
    feed = tmp_path / "book.csv"
    feed.write_text("time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n1,110,1,90,1\n2,111,1,90,1\n")
    arguments = {
        "example": (module, rows, {}),
        "rows": (module, zeros, {"check": rows.numpy()}),
        "recipe": (module, zeros, {"features": attick.Features(1, columns=["raw_levels"])}),
        "feed": (module, zeros[:, :1], {"features": attick.Features(1, columns=["spread"]), "check": feed}),
    }
    module, example, options = arguments[source]
    if source == "feed":
        export(module, example, path, features=options["features"])
    with pytest.raises(attick.ExportError, match="would differ from the module"):
        export(module, example, path, **options)


def test_the_report_says_what_was_checked(path):
    recipe = attick.Features(levels=1)
    check = attick.features(None, recipe, ticks=300, seed=1)
    report = export(nn.Linear(4, 2), torch.randn(30, 4), path, features=recipe, check=check)
    answers = {each.name: each.answers for each in report.checks}
    assert (answers["the example"], answers["the check rows"]) == (30, len(check))
    assert {"the simulator's rows", "still prices", "rows with ties", "rows with zeros"} < set(answers)
    assert "equal to the module on the example: 30 answers" in str(report)
    assert not report.warnings


def test_a_module_that_needs_positive_rows_is_still_checked_far(path):
    longest = export(plain(torch.log), torch.ones(8, 12), path).checks[0]
    assert longest.answers == longest.ticks > 2000


def test_a_warning_is_raised_as_well_as_reported(path):
    with pytest.warns(attick.ExportWarning, match="filled with -10000"):
        family.export(family.around(family.attention(mildly_masked)), path)


def mildly_masked(m, q, k, v):
    return (q @ k.mT).masked_fill(~family.band(q.shape[2], 5), -1e4).softmax(-1) @ v


def test_ties_that_pytorch_leaves_open_do_not_refuse_a_model(path):
    def forward(m, x):
        scores = m.gate(x)
        return torch.zeros_like(scores).scatter(-1, scores.topk(2)[1], 1.0) * (x[..., :1] + 1)

    module = Net(forward, gate=nn.Linear(3, 8, bias=False))
    assert_exports_equal(module, torch.randn(50, 3), path)


def test_rope_tables_that_were_stored_in_float32_export_at_any_length(path):
    body = family.attention(family.stored_tables)
    angles = family.angles(2200, 6).repeat(1, 2) * 0.987
    body.cos, body.sin, body.mask = angles.cos(), angles.sin(), family.band(2200, 9).float().log()
    module, rows = family.around(body).eval(), torch.randn(60, family.INPUTS)
    assert family.export(module, path).checks[0].ticks > 2000
    assert_close(file_answers(path, rows), module_answers(module, rows))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("window", [None, 9])
def test_verify_passes_the_stored_check_in_any_dtype(dtype, window, path):
    module = family.build("encoder").to(dtype)
    report = export(module, torch.zeros(9, family.INPUTS, dtype=dtype), path, window)
    assert any("bfloat16 itself" in warning for warning in report.warnings) == (dtype == torch.bfloat16)
    for device in ("cpu", "reference"):
        command = [COMMAND, "verify", "--model", path, "--device", device, "--ticks", "40"]
        verified = subprocess.run(command, capture_output=True, text=True)
        assert verified.returncode == 0 and "stored answer" in verified.stdout, verified
