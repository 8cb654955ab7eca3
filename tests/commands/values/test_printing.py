"""`pt` prints what the program computed."""

import math

import ml_dtypes
import numpy as np
import pytest

from tdbg.analysis.arrays import digits
from tdbg.commands.values import COMMANDS
from tdbg.errors import UsageError
from tdbg.model.dtypes import FLOATS, NUMPY_DTYPES

EVERY_DTYPE = """
    import torch
    torch.manual_seed(0)
    source = torch.randn(3, 4, dtype=torch.float64) * torch.tensor([1e-3, 1, 10, 40])
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(2):
        loss = model(torch.ones(2)).sum()
        made = {{}}
        for name in {names}:
            wide = source.abs() if name[0] == "u" or "e8m0" in name else source
            wide = torch.complex(wide, 1 / wide) if "complex" in name else wide
            made[name] = wide.to(getattr(torch, name), copy=True)
        loss.backward()
        optimizer.step()
"""


def test_values_equal_the_programs_with_dropout(record_script, screen):
    run = record_script("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.Dropout(0.5))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        outputs = []
        for step in range(3):
            outputs.append(model(torch.randn(4, 6)))
            outputs[-1].square().sum().backward()
            optimizer.step()
    """)
    name = run.shell.cursor.node("pow_1").inputs[0].name
    for step in (1, 2):
        expected = run.variables["outputs"][step].detach().numpy()
        assert 0 < np.count_nonzero(expected) < expected.size
        data = run.data(f"pt {name} --step {step}")
        assert (data["name"], data["dtype"], data["shape"]) == (name, "float32", [4, 9])
        assert data["values"] == expected.tolist()
        assert data["summary"]["zero"] == np.count_nonzero(expected == 0)
        shown = screen(run, f"pt {name} --step {step}")
        for index, value in np.ndenumerate(expected):
            assert np.float32(shown.element(*index)) == value


def test_every_dtype_reads_back_and_is_saved(record_script, screen, tmp_path):
    import torch

    run = record_script(EVERY_DTYPE.format(names=list(NUMPY_DTYPES)))
    copies = {t["dtype"]: t["name"] for t in run.data("lt -t to_copy")["tensors"]}
    for name, dtype in NUMPY_DTYPES.items():
        expected = run.variables["made"][name].view(torch.uint8).numpy().view(dtype)
        shown = screen(run, f"pt {copies[name]} -a -s -H -m -r [0,1] -w {tmp_path}/saved.npy")
        read = {"b": "True".__eq__, "i": int, "u": int, "c": complex}.get(dtype.kind, float)
        for index, value in np.ndenumerate(expected):
            assert dtype.type(read(shown.element(*index))) == value, name
        saved = np.load(tmp_path / "saved.npy")
        is_widened = name == "bfloat16" or name.startswith("float8")
        assert saved.dtype.name == ("float32" if is_widened else name)
        assert ("widened to float32" in " ".join(shown.lines)) == is_widened
        np.testing.assert_array_equal(saved, expected.astype(saved.dtype))
        pairs = np.stack([saved.real, saved.imag], -1) if dtype.kind == "c" else saved
        assert run.data(f"pt {copies[name]}")["values"] == pairs.tolist()


@pytest.mark.parametrize("name", sorted(FLOATS))
def test_text_of_any_bit_pattern_reads_back(name):
    dtype = NUMPY_DTYPES[name]
    patterns = np.arange(256, dtype=np.uint8).tobytes() + np.random.default_rng(0).bytes(16_000)
    values = np.frombuffer(patterns, dtype)
    with np.errstate(all="ignore"):
        back = np.array([float(text) for text in digits.texts(values)]).astype(dtype)
        is_number = ~np.isnan(values)
        assert back[is_number].tobytes() == values[is_number].tobytes()
        assert np.isnan(back[~is_number]).all()


@pytest.mark.parametrize(
    ("value", "precision", "text"),
    [
        (np.float32(0.1), 0, "0.1"),
        (np.float16(0.1), 0, "0.1"),
        (ml_dtypes.bfloat16(0.1), 0, "0.1"),
        (ml_dtypes.bfloat16(math.pi), 0, "3.14"),
        (ml_dtypes.float8_e4m3fn(0.3), 0, "0.3"),
        (np.float64(np.float32(0.1)), 0, "0.10000000149011612"),
        (np.float16(65504), 0, "65504"),
        (np.float32(-0.0), 0, "-0"),
        (np.float32(1e-8), 0, "1e-8"),
        (np.float32(0.1), 12, "0.1"),
        (np.float32(math.pi), 3, "3.14"),
        (np.float32(12345), 3, "1.23e4"),
        (np.float32(9.9999), 2, "10"),
        (np.complex64(complex(1.5, -math.inf)), 0, "1.5-Infj"),
        (np.uint64(2**64 - 1), 3, "18446744073709551615"),
    ],
)
def test_text_is_the_shortest(value, precision, text):
    assert digits.texts(np.array([value]), precision) == [text]


def test_precision_shortens_the_text_and_not_the_data(demo, screen):
    exact = demo.data("pt head.bias")["values"]
    demo.shell.run("config set precision 2")
    assert screen(demo, "pt head.bias").element(1) == f"{exact[1]:.2g}"
    assert demo.data("pt head.bias")["values"] == exact


def test_scalar_and_empty_tensors(record_script, screen, tmp_path):
    run = record_script("""
        import torch
        model = torch.nn.Linear(2, 3)
        output = model(torch.ones(0, 2))
        (output.sum() + 2.5).backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    """)
    assert screen(run, "pt add_1").element() == "2.5"
    data = run.data(f"pt add_1 -s -H -m -a -w {tmp_path}/one")
    assert (data["values"], data["written"]) == (2.5, f"{tmp_path}/one.npy")
    assert np.load(tmp_path / "one.npy") == 2.5
    assert np.load(tmp_path / "one.npy").shape == ()
    assert "no elements" in run.output(f"pt addmm_1 -s -H -m -b -r [0,1] -w {tmp_path}/none.npy")
    assert np.load(tmp_path / "none.npy").shape == (0, 3)
    assert run.data("pt addmm_1")["summary"]["min"] == "nan"


def test_summary_is_of_the_slice(record_arrays):
    row = [math.nan, -math.inf, -2, 0, 0, 1, 2, 5, math.inf, math.inf]
    run = record_arrays(x=np.array([row, [7] * 10], np.float32))
    data = run.data("pt x[0] -s")
    assert data["values"][:3] == ["nan", "-inf", -2]
    counts = {"nan": 1, "neg_inf": 1, "negative": 1, "zero": 2, "positive": 3, "pos_inf": 2}
    moments = {"min": -2, "max": 5, "mean": 1, "std": np.std(row[2:8])}
    assert {name: data["summary"][name] for name in counts | moments} == pytest.approx(
        counts | moments
    )
    words = " ".join(run.output("pt x[0] -s").split())
    assert "NaN -Inf negative zero positive +Inf total 1 1 1 2 3 2 10" in words
    assert "min max mean std -2 5 1 2.160247" in words


@pytest.mark.parametrize(
    ("ranges", "texts"),
    [
        ("[0, 0.1]", ["0", "0.1"]),  # float32's 0.1 is a little more than 0.1
        ("[0.7, 1]", ["0.7"]),  # and its 0.7 a little less than 0.7
        ("[1e-60, 0.5]", ["0.1"]),
        ("[[-inf, -1], [2, inf], [3, 4]]", ["-Inf", "-1", "3", "Inf"]),
        ("[-1e300, 1e300]", ["-1", "0", "0.1", "0.7", "3"]),
    ],
)
def test_ranges_highlight_and_count(record_arrays, screen, ranges, texts):
    run = record_arrays(x=np.array([-np.inf, -1, 0, 0.1, 0.7, 3, np.inf, np.nan], np.float32))
    shown = screen(run, f"pt x -r {ranges}")
    assert [p.text for p in shown.phrases if p.style == "highlight"] == ["Highlighted", *texts]
    assert f"{len(texts)} of 8 elements" in shown.text
    assert [w[:-1] for w in run.output(f"pt x -r {ranges}").split() if w[-1] == "*"] == texts


def test_ranges_are_exact_for_large_integers(record_arrays):
    run = record_arrays(x=np.array([2**62, 2**62 + 1, 2**62 + 2]), y=np.array([0, 255], np.uint8))
    assert run.data(f"pt x -r [{2**62 + 1},{2**62 + 1}]")["highlighted"] == 1
    assert run.data("pt y -r [-inf,254.5]")["highlighted"] == 1


def test_link_goes_to_the_first_nan_in_cut_output(record_arrays, screen):
    x = np.ones((300, 1000), np.float32)
    x[3, 3], x[290, 517], x[295, 2] = np.inf, np.nan, np.nan
    run = record_arrays(x=x)
    usual = screen(run, "pt x[1:]")
    with pytest.raises(UsageError, match=r"\[290, 517\] is cut away"):
        usual.element(290, 517)
    jumped = screen(run, usual.link("The first NaN is at [290, 517]"))
    everything = screen(run, jumped.link("all"))
    for shown in (jumped, everything):
        assert shown.element(290, 517) == "NaN"
        assert shown.document.focus == shown.document.locate((290, 517)).line
    assert run.data("pt x[:9] -b")["first_bad"] == [3, 3]
    assert "no NaN or Inf" in run.output("pt x[:2] -b")


def test_nan_stands_out(demo, screen):
    styles = {p.text: p.style for p in screen(demo, "pt standardize/div_1:0[2, :, 0]").phrases}
    assert styles["NaN"] == "bad"


def test_cut_data_says_so_and_all_is_whole(demo):
    whole, cut = demo.data("pt filters/convolution_1 -a"), demo.data("pt filters/convolution_1")
    assert (whole["is_cut"], cut["is_cut"], cut["shape"]) == (False, True, [16, 16, 28])
    assert cut["indices"][2] == [0, 1, 2, 25, 26, 27]
    assert cut["values"] == np.array(whole["values"], object)[np.ix_(*cut["indices"])].tolist()


def test_without_values_the_summary_remains(demo):
    with pytest.raises(UsageError, match=r"--steps 4:5.*-s shows"):
        demo.data("pt head.bias --step 4")
    data = demo.data("pt head.bias[0] -s --step 4")
    assert data["values"] is None
    assert data["summary"]["max"] == demo.data("trend head.bias -s max")["values"][4]
    words = " ".join(demo.output("pt head.bias[0] -s --step 4").split())
    assert "keeps values for steps" in words and "summary of the whole tensor" in words


def test_rounded_replay_is_told(demo):
    assert "last digits" not in demo.output("pt head.bias")
    cursor = demo.shell.cursor
    cursor.values.replayer.rounded.add(cursor.tensor("head.bias"))
    for line in ("pt head.bias", "eval `head.bias` + 1"):
        assert "last digits may differ" in " ".join(demo.output(line).split())


def test_names_may_hold_brackets_and_escape_codes(record_script, screen):
    run = record_script("""
        import torch
        model = torch.nn.Linear(2, 1)
        for name, first in (("w", 10), ("w[1]", 20), ("\\x1b[31m') or exit(", 30)):
            model.register_buffer(name, torch.arange(first, first + 3))
        model(torch.ones(2)).sum().backward()
        copies = [buffer.clone() for buffer in model.buffers()]
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    """)
    assert run.data("pt w[1]")["values"] == run.data("eval `w[1]`")["values"] == [20, 21, 22]
    assert run.data("pt w[1][-1]")["values"] == 22
    assert run.data("pt w[2]")["values"] == 12
    line = "eval `\x1b[31m') or exit(` + 1"
    assert run.data(line)["values"] == [31, 32, 33]
    shown = screen(run, screen(run, line).link("\\x1b"))
    assert shown.element(0) == "30" and "\x1b" not in shown.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pt head.wieght[0]", "no tensor 'head.wieght'. Did you mean head.weight"),
        ("pt head.weight[2]", "index 2 is out of range for dimension 0"),
        ("pt head.weight[0,0,0]", "too many indices"),
        ("pt head.weight[::0]", "step of ::0 is 0"),
        ("pt head.weight[...,...]", "more than once"),
        ("pt head.weight[0][1]", "one pair of brackets"),
        ("pt head.weight[0", "does not end with"),
        ("pt head.weight[]", "an index is missing"),
        ("pt head.weight[exit()]", "is no index"),
        ("pt head.weight[1.5]", "is no index"),
        ("pt head.weight -n 1", "-n can only be 0"),
        ("pt head.weight -r 1", "is no range"),
        ("pt head.weight -r [1,2,3]", "is no range"),
        ("pt head.weight -r [2,1]", "lower bound comes first"),
        ("pt head.weight -r [nan,1]", "'nan' is no bound"),
        ("pt head.weight -w no/such/folder.npy", "cannot write no/such/folder.npy: No such"),
        ("pf head.weight", "`pt head.weight` prints it"),
        ("pf -s", "need a feed's name"),
        ("trend los", "Did you mean loss"),
        ("trend loss -s median", "'median' is not known"),
    ],
)
def test_bad_input_gets_one_line(demo, line, cause):
    with pytest.raises(UsageError) as raised:
        demo.shell.run(line)
    assert cause in str(raised.value) and "\n" not in str(raised.value)


def test_feeds_are_listed_and_printed(record_script):
    run = record_script("""
        import torch
        data = torch.randn(12, 2, 3)
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in data.split(4):
            model(batch).sum().backward()
            optimizer.step()
    """)
    feed, view = run.data("pf")["feeds"]
    assert (feed["view_of"], view["view_of"], view["shape"]) == (None, feed["name"], [4, 6])
    batch = run.variables["batch"]
    assert run.data(f"pf {feed['name']}[1:]")["values"] == batch[1:].tolist()
    assert run.data(f"pf {view['name']}")["values"] == batch.flatten(1).tolist()
    assert run.shell.complete("pf ").candidates[:2] == [feed["name"], view["name"]]


@pytest.mark.parametrize("line", [line for each in COMMANDS for line, _ in each.examples])
def test_examples_run_and_their_links_too(demo, screen, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = screen(demo, line)
    assert max(map(len, shown.lines)) <= 80
    assert screen(demo, line, encoding="ascii").text.isascii()
    own = tuple(f"{each.name} " for each in COMMANDS)
    for link in {p.command for p in shown.phrases + shown.view.menu if p.command.startswith(own)}:
        assert screen(demo, link).lines
