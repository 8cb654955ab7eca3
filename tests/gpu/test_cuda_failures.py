"""A device that dies or fills up, and a machine where Triton cannot run."""

LOOP = """
    import torch
    import torch.nn.functional as F
    torch.manual_seed(0)
    table = torch.nn.Embedding(10, 4).cuda()
    optimizer = torch.optim.SGD(table.parameters(), lr=0.1)
    for step in range(5):
        ids = torch.arange(8, device="cuda") + {shift} * (step == 3)
        torch.cuda._sleep(200_000_000)  # The host is well ahead by the time that the op runs.
        rows = table(ids)  # lookup
        rows = (rows.abs() + 1 - {offset} * (step == 3)).sqrt()  # root
        {check}
        loss = F.binary_cross_entropy(rows.sigmoid(), torch.ones_like(rows))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def test_a_nan_that_trips_an_assert_on_the_device_is_traced(run_script):
    run = run_script(LOOP.format(shift=0, offset=2, check=""))
    assert run.exit_code == 3, run.stderr
    assert (run.origin.step, run.origin.line) == (3, run.line_marked("root"))
    assert "recording stopped" not in run.stderr


def test_the_programs_own_assert_on_the_device_is_traced(run_script):
    run = run_script(
        LOOP.format(shift=0, offset=2, check="torch._assert_async(rows.isfinite().all())")
    )
    assert run.exit_code == 3, run.stderr
    assert (run.origin.step, run.origin.line) == (3, run.line_marked("root"))


def test_an_index_out_of_range_is_reported_at_its_op_and_not_where_it_surfaced(run_script):
    run = run_script(LOOP.format(shift=5, offset=0, check=""))
    assert run.exit_code == 1, run.stderr
    assert "recording stopped" not in run.stderr
    assert f"{run.script.name}:{run.line_marked('lookup')}" in run.text
    assert "The index 12 is not among the rows" in run.words


def test_a_program_that_only_just_fits_still_does(run_script):
    run = run_script("""
        import torch
        torch.manual_seed(0)
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(900e6 / total)
        weight = torch.nn.Parameter(torch.ones(50_000_000, device="cuda"))
        optimizer = torch.optim.SGD([weight], lr=0.1, foreach=False)
        for step in range(5):
            optimizer.zero_grad()
            scale = torch.rand(150_000_000, device="cuda")[:100].sum()
            (weight.sum() * scale).backward()
            optimizer.step()
        optimizer.zero_grad()
        torch.manual_seed(0)
        draws = sum(torch.rand(150_000_000, device="cuda")[:100].sum().item() for _ in range(5))
        assert abs(weight[0].item() - (1 - 0.1 * draws)) < 1e-3
    """)
    assert (run.exit_code, run.report["status"], run.report["steps"]) == (0, "ok", 5), run.stderr


def test_a_program_that_cannot_fit_fails_as_it_would_and_the_op_is_named(run_script):
    run = run_script("""
        import torch
        x = torch.ones(2**20, device="cuda")
        y = x[:, None] * x  # product
    """)
    assert run.exit_code == 1
    assert "mul raised OutOfMemoryError" in run.words
    assert "During handling" not in run.stderr


def test_without_triton_torch_ops_find_the_same_origin(run_script):
    run = run_script("""
        import sys
        sys.modules["triton"] = None
        import torch
        model = torch.nn.Linear(3, 1).cuda()
        for step in range(4):
            x = torch.full((3,), 1.5 - step, device="cuda").log()  # origin
            model(x).backward()
    """)
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("origin")), run.stderr
    assert run.stderr.count("the Triton kernel cannot be used") == 1


def test_a_program_that_forbids_waiting_is_recorded(run_script):
    run = run_script("""
        import torch
        model = torch.nn.Linear(3, 1).cuda()
        torch.cuda.set_sync_debug_mode("error")
        for step in range(4):
            model(torch.ones(3, device="cuda")).backward()
    """)
    assert (run.exit_code, run.report["status"], run.report["steps"]) == (0, "ok", 4), run.stderr
