"""On a GPU, backward runs in a thread with no Python frames. So does a pass nested 60 deep."""


def test_backward_in_a_thread_of_autograds_own_is_reported_at_its_line(record_script, monkeypatch):
    monkeypatch.setenv("TDBG_NO_KERNEL", "1")  # The shortcut would know the empty stack already.
    run = record_script("""
        import threading
        import torch
        from torch.utils.checkpoint import checkpoint

        def nest(x, depth):
            if depth:
                return checkpoint(nest, x, depth - 1, use_reentrant=True).neg()
            assert not torch.is_grad_enabled() or threading.get_ident() != main
            x = x.tanh().square()
            return x.sqrt()  # origin

        main = threading.get_ident()
        weight = torch.nn.Parameter(torch.zeros(3))
        optimizer = torch.optim.SGD([weight], lr=0.1)
        nest(weight.sin().neg(), 64).sum().backward()
        optimizer.step()
    """)
    assert (run.origin.phase, run.origin.line) == ("backward", run.line_marked("origin"))
