"""Ordinary modules that are easy to export wrongly: each is equal, or is refused with its cause."""

import os
from pathlib import Path

import pytest
import torch
from torch import nn

import attick
from family import Net, ages, plain
from parity import assert_close
from untouched import assert_exports_equal, book_rows, export, file_answers, module_answers

pytestmark = pytest.mark.filterwarnings("ignore::attick.ExportWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["made up", "recorded"])
def book(request):
    if request.param == "made up":
        return book_rows
    if "ATTICK_TEST_DATA" not in os.environ:
        pytest.skip("ATTICK_TEST_DATA is unset")
    feed = Path(os.environ["ATTICK_TEST_DATA"], "databento/ARL.mbo.csv.gz")
    return lambda levels, column: torch.tensor(
        attick.features(feed, attick.Features(levels=levels, columns=[column])).rows[:1500]
    )


def attention(visible, fill):
    def forward(m, x):
        age = ages(x.shape[1])
        return (m.query(x) @ x.mT + torch.where((age >= 0) & visible(age), 0.0, fill)).softmax(-1) @ x

    return Net(forward, query=nn.Linear(4, 4))


def less_lagged(lag):
    def forward(x):
        old = torch.zeros_like(x)
        old[:, lag:] = x[:, :-lag]
        return x - old

    return plain(forward)


def assert_refused(module, rows, path, message, window=None):
    with pytest.raises(attick.ExportError, match=message):
        export(module, rows, path, window)
    assert not path.exists()


def prices(level, tick, *shape):
    return level + tick * torch.randint(-9, 10, shape).float()


def test_long_lag(path):
    assert_exports_equal(less_lagged(500), torch.randn(1500, 2), path)


@pytest.mark.parametrize("lag", [263, 3000, 30_000])
def test_a_lag_is_found_however_short_the_example(lag, path):
    assert export(less_lagged(lag), torch.zeros(8, 2), path).warm_up == lag + 1
    rows = torch.randn(lag + 50, 2)
    assert (file_answers(path, rows)[lag:] == (rows[lag:] - rows[:50]).numpy()).all()


def test_a_lag_that_random_rows_do_not_show_is_found(path):
    module = nn.Sequential(less_lagged(400), plain(lambda x: (x == 12345).float()))
    assert export(module, torch.zeros(8, 2), path).warm_up == 401


def test_far_ticks_in_a_mask(path):
    assert_exports_equal(
        attention(lambda age: (age < 16) | (age == 500), -torch.inf), torch.randn(1500, 4), path
    )


def test_ticks_too_far_to_check_are_refused(path):
    module = attention(lambda age: (age < 16) | (age == 50_000), -torch.inf)
    assert_refused(module, torch.zeros(8, 4), path, "`eq` names a distance of 50000 ticks")


def test_a_branch_on_a_long_length_is_refused(path):
    module = plain(lambda x: x * 2 if x.shape[1] > 1000 else x)
    assert_refused(module, torch.zeros(8, 2), path, "a branch on the length")


def test_mild_mask_on_large_scores(book, path):
    module = attention(lambda age: age < 32, -1e4)
    assert_refused(module, book(1, "raw_levels"), path, "filled with -10000, which does not hide")


def test_epsilon_of_the_dtype(book, path):
    module = plain(lambda x: (x[..., 1::2] + torch.finfo(x.dtype).eps).log())
    assert_exports_equal(module, book(10, "levels"), path)


def test_masks_added(book, path):
    module = plain(lambda x: ((x[..., 1:2] >= 100) + (x[..., 3:4] >= 100)).float())
    assert_exports_equal(module, book(1, "raw_levels"), path)


def test_price_in_ticks(book, path):
    module = plain(lambda x: torch.div(x[..., :1], 0.01, rounding_mode="floor"))
    report = assert_exports_equal(module, book(1, "raw_levels"), path)
    assert any("`div` rounds down" in warning and "use round" in warning for warning in report.warnings)


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x / 0.01).floor(),
        lambda x: (x * 10 * 10).long(),
        lambda x: (x / 0.01).round(),
        lambda x: x > 14.01,
        lambda x: (x * 100).to(torch.uint8) * 3,
        lambda x: x[..., 1:].round().mean(-1, keepdim=True) >= x[..., 1:].round(),
    ],
)
def test_a_decision_on_prices_falls_on_the_modules_side(function, window, path):
    assert_exports_equal(plain(lambda x: function(x).float()), book_rows(1, "raw_levels", 300), path, window)


def test_rounded_to_bfloat16(path):
    assert_refused(
        plain(lambda x: x.bfloat16().float()), torch.randn(300, 4), path, "rounds to torch.bfloat16"
    )


@pytest.mark.parametrize("example", ["prices", "zeros"])
def test_asks_for_double(example, path):
    rows = (60000 + 0.5 * torch.randint(-1, 2, (300, 1)).cumsum(0)).float() * (example == "prices")
    module = plain(lambda x: (x.double().square().mean(1) - x.double().mean(1) ** 2).float())
    assert_refused(module, rows, path, "works in float64, and attick in float32", 32)


def test_integers_that_float32_does_not_hold_are_refused(path):
    module = plain(lambda x: ((x * 100).long() * 2654435761 % 7).float())
    assert_refused(module, torch.zeros(8, 2), path, "`mul` makes integers over 2\\^24")


def test_state_in_a_buffer(path):
    module = Net(
        lambda m, x: x[:, -1] - m.mean.mul_(0.95).add_(0.05 * x[0, -1]), mean=nn.Buffer(torch.zeros(4))
    )
    assert_refused(module, torch.randn(200, 4) + 3, path, "`mean` changes.*export that with state=", 8)
    assert not module.mean.any()


def remembers_the_last_row(m, x):
    y, m.last = x - m.last, x[:, -1:]
    return y


def counts_its_calls(m, x):
    m.calls += 1
    return x * (m.calls > 1000)


@pytest.mark.parametrize("window", [None, 8])
@pytest.mark.parametrize("forward", [remembers_the_last_row, counts_its_calls])
def test_state_in_an_attribute(forward, window, path):
    module = Net(forward, last=0.0, calls=0)
    assert_refused(module, torch.zeros(8, 2), path, "changes when it is called", window)


def test_a_cache_and_kept_weights_are_not_state(path):
    def forward(m, x):
        mask = m.masks.setdefault(x.shape[1], (ages(x.shape[1]) >= 0) & (ages(x.shape[1]) < 5))
        m.weights = (x @ x.mT).masked_fill(~mask, -torch.inf).softmax(-1)
        return m.weights @ x

    assert_exports_equal(Net(forward, masks={}), torch.randn(40, 2), path)


@pytest.mark.parametrize("window", [None, 5])
def test_batch_norm_on_raw_prices(window, path):
    norm, rows = nn.BatchNorm1d(2), prices(585, 0.01, 400, 2)
    norm.running_mean, norm.running_var = rows.mean(0), rows.var(0)
    module = Net(lambda m, x: m.norm(x.mT).mT, norm=norm).eval()
    export(module, rows, path, window)
    exact = (rows.double() - norm.running_mean) / (norm.running_var.double() + norm.eps).sqrt()
    assert abs(file_answers(path, rows, window)[:, -2:] - exact[(window or 1) - 1 :].numpy()).max() < 1e-6
    if window is None:
        assert_exports_equal(module, rows, path)


@pytest.mark.parametrize("window", [None, 5])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ torch.tensor([[1.0], [-1.0], [0.0]]) / 0.01,
        lambda x: (x + -585.0) + 0.0013,
        lambda x: x.std(-1, keepdim=True),
    ],
)
def test_folding_keeps_the_digits_of_prices(function, window, path):
    assert_exports_equal(plain(function), prices(585, 0.01, 200, 3), path, window)


@pytest.mark.parametrize("window", [None, 5])
@pytest.mark.parametrize("width", [3, 7, 40])
def test_layer_norm_of_a_constant_row_is_zero(width, window, path):
    export(nn.LayerNorm(width), torch.zeros(8, width), path, window)
    assert not file_answers(path, prices(585, 0.01, 50, 1).expand(-1, width), window).any()


def test_layer_norm_of_prices_is_as_accurate_as_pytorch(path):
    module, rows = nn.LayerNorm(40, elementwise_affine=False), prices(585, 0.01, 300, 40)
    report = export(module, rows, path)
    exact = module(rows.double()).numpy()
    assert abs(file_answers(path, rows) - exact).max() <= abs(module(rows).numpy() - exact).max()
    assert any("float32 itself is the trouble" in warning for warning in report.warnings)


def test_a_z_score_over_prices_is_as_accurate_as_pytorch(path):
    module = plain(lambda x: ((x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 1e-5))[:, -1])
    rows = prices(585, 0.01, 140, 3)
    export(module, rows, path, 100)
    assert_close(file_answers(path, rows, 100), module_answers(module, rows.double(), 100))
    assert not file_answers(path, rows[:1].expand(100, -1), 100).any()


def test_one_number_expanded(path):
    module = Net(lambda m, x: m.gain.expand_as(x) * x, gain=nn.Parameter(torch.tensor([1.5])))
    assert_exports_equal(module, torch.randn(300, 4), path)


def test_complex_product(path):
    weights = nn.Parameter(torch.randn(4, 4, dtype=torch.cfloat))
    assert_exports_equal(Net(lambda m, x: (x.to(m.w.dtype) @ m.w).real, w=weights), torch.randn(300, 4), path)


def test_first_row_repeated(path):
    assert_exports_equal(plain(lambda x: x.diff(dim=1, prepend=x[:, :1])), torch.randn(300, 4), path)


def test_train_returns_nothing(path):
    class Layer(nn.Linear):
        def train(self, mode=True):
            super().train(mode)

    assert_exports_equal(Layer(4, 2), torch.randn(300, 4), path)
