"""Kernels and NumPy write tensors with no op. Each such write is a node at its calling line."""

import numpy as np

KERNEL = '''
    import ctypes
    import numpy as np
    import torch

    exec(compile("""
    def launch(source, target):
        x, out = (
            np.frombuffer((ctypes.c_float * t.numel()).from_address(t.data_ptr()), np.float32)
            for t in (source, target)
        )
        with np.errstate(all="ignore"):
            np.log(x, out=out)
    """, "<generated launcher>", "exec"))
    torch.manual_seed(0)
    data = torch.rand(5, 8, 4) + 0.5
    data[3, 2, 1] = {}
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in data:
        x = x.sqrt().sub(0.1)  # before
        logs = torch.empty_like(x)
        launch(x, logs)  # kernel
        result = model(logs)
        result.sum().backward()
        optimizer.step()
'''


def test_a_kernel_can_be_the_origin(record_script):
    run = record_script(KERNEL.format(0))
    origin = run.origin
    assert (origin.step, origin.op, origin.line) == (3, "external_write", run.line_marked("kernel"))


def test_the_walk_goes_through_a_kernel_whose_input_was_bad(record_script):
    run = record_script(KERNEL.format(-1))
    assert (run.origin.op, run.origin.line) == ("sqrt", run.line_marked("before"))


def test_replay_takes_what_the_kernel_wrote_and_never_runs_it(record_script):
    run = record_script(KERNEL.format(1))
    expected = run.variables["result"].detach()
    np.testing.assert_array_equal(run.recording.tensor("addmm_1", 4), expected)


def test_a_reused_numpy_buffer_is_kept_as_each_step_saw_it(record_script):
    run = record_script("""
        import numpy as np
        import torch
        staging = np.zeros((2, 3), np.float32)
        x = torch.from_numpy(staging)
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(4):
            staging[:] = step
            model(x * 2).sum().backward()
            optimizer.step()
        staging[:] = -1
    """)
    assert [run.recording.tensor("mul_1", step).max() for step in (2, 3)] == [4, 6]


def test_a_write_that_nothing_announced_is_not_blamed_on_its_reader(record_script):
    run = record_script("""
        import ctypes
        import torch
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(4):
            x = torch.ones(2, 3)
            if step == 2:  # as a C++ extension would, with no call that Python sees
                ctypes.memset(x.untyped_storage().data_ptr(), 0xFF, 4)
            model(x.tanh()).sum().backward()
            optimizer.step()
    """)
    assert (run.origin.step, run.origin.op) == (2, "external_write")


def test_an_optimizer_with_its_own_kernel_is_checked_too(record_script):
    run = record_script("""
        import ctypes
        import torch

        class Native(torch.optim.Optimizer):
            def step(self):
                self.count = getattr(self, "count", 0) + 1
                address = self.param_groups[0]["params"][0].untyped_storage().data_ptr()
                ctypes.memset(address, 0xFF if self.count == 3 else self.count, 4)

        model = torch.nn.Linear(3, 1)
        optimizer = Native(model.parameters(), {})
        for step in range(4):
            model(torch.ones(3)).sum().backward()
            optimizer.step()  # origin
    """)
    origin = run.origin
    assert (origin.step, origin.phase, origin.line) == (2, "optimizer", run.line_marked("origin"))


def test_a_shuffle_by_numpy_is_replayed_although_it_leaves_the_summary_alone(record_script):
    run = record_script("""
        import numpy as np
        import torch
        x = torch.arange(20.0) * 2
        np.random.default_rng(0).shuffle(x.numpy())
        result = x.neg()
    """)
    np.testing.assert_array_equal(run.recording.tensor("neg_1"), run.variables["result"])


def test_weights_that_were_loaded_from_shared_memory_are_kept_before_each_update(record_script):
    run = record_script(
        """
        import numpy as np
        import torch
        weight = torch.nn.Parameter(torch.from_numpy(np.ones(40_000, np.float32)))
        optimizer = torch.optim.SGD([weight], lr=1)
        for step in range(3):
            optimizer.zero_grad()
            weight.sum().backward()
            optimizer.step()
    """,
        max_memory="2MB",
    )
    assert [run.recording.tensor("weight", step)[0] for step in (1, 2)] == [0, -1]
