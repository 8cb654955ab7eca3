"""Times of compiled calls and of eager ops, in each framework."""

EAGER = {
    "jax": """
        import jax, jax.numpy as np
        large, small = np.ones((700, 700)), np.ones(2)
    """,
    "tensorflow": """
        import tensorflow as np
        large, small = np.ones((700, 700)), np.ones(2)
    """,
    "paddle": """
        import paddle as np
        large, small = np.ones((700, 700)), np.ones([2])
    """,
}
LOOP = """
        import tdbg
        for step in range(6):
            np.matmul(large, large)  # large
            np.abs(small)  # small
            tdbg.step()
"""


def test_each_training_step_has_times(record_script, standard):
    run = record_script(standard)
    for step in range(12):
        data = run.data(f"lp --step {step}")
        assert data["step"] == step and data["duration"] >= data["op_time"] > 0
        assert any(node["file"] == str(standard) for node in data["nodes"])
    assert sum(line["op_time"] for line in run.data(f"ps -c {standard.name}")["lines"]) > 0


def test_an_eager_op_has_its_own_time_though_it_may_run_later(record_script, framework):
    run = record_script(EAGER[framework] + LOOP)
    lines = {total["line"]: total for total in run.data("lp -a --by line")["totals"]}
    large, small = (lines[run.line_marked(name)] for name in ("large", "small"))
    assert large["op_time"] > 5 * small["op_time"] > 0
    assert (large["count"], large["memory"]) == (1, 700 * 700 * 4)
