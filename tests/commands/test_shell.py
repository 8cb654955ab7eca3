"""Help, completion, going back and cancelling."""

import threading

from tdbg.commands import groups, words
from tdbg.commands.progress import Cancelled, Progress


def offered(run, line):
    return run.shell.complete(line).candidates


def test_completion_follows_the_context(demo, tmp_path, monkeypatch):
    (tmp_path / "out put").mkdir()
    monkeypatch.chdir(tmp_path)
    assert offered(demo, "list_") == [
        "list_inputs",
        "list_outputs",
        "list_profile",
        "list_sorted_nodes",
        "list_source",
        "list_tensors",
    ]
    assert offered(demo, "lt --r") == ["--reverse", "--rank"]
    assert offered(demo, "lt -f has") == ["has_inf_or_nan"]
    assert offered(demo, "lt -r -s d") == ["dtype", "dump_size"]
    assert offered(demo, "lt -t add") == ["addmm"]
    assert offered(demo, "ni -a head/a") == ["head/addmm_1"]
    assert offered(demo, "why head/a") == ["head/addmm_1:0"]
    assert offered(demo, "li -d 3 std") == ["standardize/std_1"]  # within the name
    assert offered(demo, "eval np.abs(`head/a") == ["head/addmm_1:0"]
    assert offered(demo, "ps demo") == ["demo_model.py"]
    assert offered(demo, "tree f") == ["filters"]
    assert offered(demo, "config set theme ") == ["terminal", "dark", "light"]
    assert offered(demo, "ni optimizer/") == []
    assert "optimizer/sqrt_1" in offered(demo, "ni --step 3 optimizer/")
    assert offered(demo, "nothing ") == offered(demo, "ni --step x ") == []
    path = demo.shell.complete("lt > ou")
    assert (path.start, path.common()) == (5, "'out put/'")
    assert demo.shell.complete("ni standardize/s").common() is None
    assert demo.shell.complete("ni stand").common() == "standardize/"


def test_help_lists_every_command_and_every_example_works(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "yesterday").symlink_to(demo.folder)
    commands = demo.data("help")["commands"]
    names = {name for each in commands for name in [each["name"], *each["aliases"]]}
    tfdbg = """list_tensors lt node_info ni list_inputs li list_outputs lo print_tensor pt
        print_source ps list_source ls eval ev print_feed pf run_info ri help h version ver exit
        quit config cfg mouse m prev next"""
    assert names >= set(tfdbg.split())
    for each in commands:
        page = demo.output(words.join("help", each["name"]))
        assert each["examples"] and all(argument["help"] for argument in each["arguments"])
        for line in each["examples"]:
            assert line in page
            if demo.shell.cursor.registry.find(each["name"]).group != groups.LIVE:
                demo.shell.execute("goto origin")
                demo.shell.execute(line)
    assert demo.output("lt --help") == demo.output("h list_tensors")


def test_going_back_returns_to_the_output_and_its_step(demo, error_of):
    shell = demo.shell
    for line in ("lt", "goto 3", "tree", "prev", "prev"):
        shell.run(line)
    assert (shell.output.line, shell.step, shell.outputs_after) == ("lt", 10, 2)
    assert "oldest" in error_of(demo, "prev")
    shell.run("next")
    assert shell.step == 3
    shell.run("ls")
    assert "latest" in error_of(demo, "next")


def test_the_menu_follows_the_output(demo):
    demo.shell.run("ni relu_1")
    menu = {item.text: item.command for item in demo.shell.menu}
    assert (menu["values"], menu["inputs"]) == ("pt relu_1:0", "li -r relu_1")
    demo.shell.run("ls")
    assert "values" not in [item.text for item in demo.shell.menu]


def test_a_filter_that_never_returns_can_be_cancelled(demo):
    recording, progress, is_running, outcome = demo.recording, Progress(), threading.Event(), []

    def endless(tensor):
        while True:
            is_running.set()

    def run():
        try:
            recording._shell.run("lt -f endless", progress)
        except Cancelled:
            outcome.append("cancelled")

    recording.add_tensor_filter("endless", endless)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    assert is_running.wait(60)
    assert progress.stand.task == "filtering by endless"
    progress.cancel()
    thread.join(60)
    assert outcome == ["cancelled"]
    assert recording.run("lt").data["tensors"]
