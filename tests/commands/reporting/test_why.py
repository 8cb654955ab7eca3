"""`why`."""


def test_why_walks_from_any_tensor_to_its_own_origin(record_script):
    run = record_script("""
        import torch
        w = torch.nn.Parameter(torch.ones(3))
        x = torch.tensor([0.0, -1.0, 2.0])
        harmless = x.sqrt()  # sqrt
        both = torch.cat([harmless, 0 / x])  # div
        (w * x.log()).sum().backward()  # log
        torch.optim.SGD([w], lr=0.1).step()
    """)
    assert run.data("why")["origin"] == run.report["origin"]
    assert run.data("why")["origin"]["line"] == run.line_marked("log")
    assert run.data("why cat_1")["origin"]["line"] == run.line_marked("sqrt")
    assert run.data("why cat_1:0[3]")["origin"]["line"] == run.line_marked("div")
    assert [hop["tensor"] for hop in run.data("why cat_1[1]")["path"]] == ["sqrt_1:0", "cat_1:0"]
    assert "Harm" in run.output("why")
    assert "harm" not in run.output("why cat_1").replace("harmless", "").lower()


def test_why_follows_a_finite_zero_to_where_it_was_made(record_script):
    run = record_script("""
        import torch
        x = torch.tensor([3.0, -1.0])
        y = x.relu()  # here
        z = (y * 5).sqrt().flip(0)
    """)
    path = run.data("why flip_1[0]")["path"]
    assert (path[0]["tensor"], path[0]["index"]) == ("relu_1:0", [1])
    assert f"{run.script.name}:{run.line_marked('here')}" in run.output("why flip_1[0]")
    assert "is finite" in run.output("why flip_1")


def test_why_says_that_a_mask_is_deliberate_and_what_it_lacks(healthy, error_of):
    assert "deliberate" in healthy.output("why 0/masked_fill_1")
    assert healthy.data("why 0/masked_fill_1")["origin"]["line"] == healthy.line_marked("mask")
    assert "did no harm" in error_of(healthy, "why")
    assert "takes 2 whole numbers" in error_of(healthy, "why slice_1[0]")
    assert "[9, 0] is outside float32[4, 4]" in error_of(healthy, "why slice_1[9, 0]")


def test_why_explains_the_recording_whatever_the_stepper_has_changed(demo):
    lines = ["why standardize/div_1[2, 2, 0]", "why head.bias[0]"]
    recorded = list(map(demo.data, lines))
    demo.data("inject standardize/std_1 1")
    demo.data("inject head.bias np.nan")
    assert list(map(demo.data, lines)) == recorded
