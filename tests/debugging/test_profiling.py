"""`run -p`."""

import time

PAUSE = 1.0  # seconds, which is a thousand times the step


def test_run_p_profiles_a_step_and_leaves_out_the_pauses_in_it(debug, training):
    prompt = debug(training())
    prompt("run -t 2")
    prompt("cont head/addmm_1")
    time.sleep(PAUSE)
    profile = prompt("run -p --op_type_filter addmm")["profile"]
    assert [node["name"] for node in profile["nodes"]] == ["body/addmm_1", "head/addmm_1"]
    assert profile["step"] == 2 and 0 < profile["duration"] < 0.9e6 * PAUSE
    assert "no profile" in prompt.error("run -n -p")
    prompt.finish()
