"""`ps` and `ls`."""

from tdbg.commands import syntax
from tdbg.commands.views import phrases, unstyled


def made(run, line, number, what="nodes"):
    return next(row[what] for row in run.data(line)["lines"] if row["line"] == number)


def test_each_line_has_its_ops_and_their_backward_ops(healthy):
    nodes = made(healthy, "ps", healthy.line_marked("scores"))
    assert {"0.linear/addmm_1", "1.linear/addmm_1", "gradients/1.linear/mm_1"} <= set(nodes)
    assert all("linear" in name for name in nodes)
    line = healthy.line_marked("two outputs")
    assert made(healthy, f"ps -t {healthy.script.name}", line, "tensors")[:2] == [
        "max_1:0",
        "max_1:1",
    ]
    assert "max_1:1" in healthy.output("ps -t")
    assert "max_1:1" not in healthy.output("ps")


def test_a_line_with_many_ops_is_cut_with_a_link_to_all(demo, links_of):
    assert "gradients/head/t_4" not in demo.output("ps")
    more = links_of(demo, "ps")["... 4 more, some non-finite"]
    assert "gradients/head/t_4" in demo.output(more)
    assert "head/addmm_1" not in demo.output("ps -m 2")


def test_it_begins_at_a_line(demo, error_of):
    assert demo.data("ps -b 19")["lines"][0]["text"].strip() == "return centered / spread"
    assert demo.output("ps 19") == demo.output("ps demo_model.py:19") != demo.output("ps")
    assert "there is no line 999" in error_of(demo, "ps -b 999")
    assert "there is no line 999" in error_of(demo, "ps demo_model.py:999")


def test_the_text_is_that_of_the_run(healthy):
    assert "has changed" not in healthy.output("ps")
    healthy.script.write_text("print('edited')\n")
    assert "the file has changed since" in healthy.output("ps")
    assert "class Block" in healthy.output("ps")
    healthy.script.unlink()
    assert "class Block" in healthy.output(f"ps {healthy.script.name}")


def test_a_file_is_found_by_the_end_of_its_path(demo, error_of):
    assert "F.linear(input" in demo.output("ps modules/linear.py")
    assert "Did you mean demo_model.py" in error_of(demo, "ps demo_modle.py")
    assert "has no source file" in error_of(demo, "ps /etc/hostname")


def test_files_are_listed_with_counts_and_the_users_first(demo, links_of):
    first, *others = demo.data("ls")["files"]
    assert first["is_user"] and first["file"].endswith("demo_model.py")
    assert others and not any(file["is_user"] for file in others)
    assert first["nonfinite"] == len(demo.data("lt -f has_inf_or_nan")["tensors"])
    (linear,) = demo.data("ls -p linear -n ^head/")["files"]
    assert (linear["nodes"], linear["tensors"]) == (2, 2)
    assert "head/addmm_1" in demo.output(links_of(demo, "ls")["torch/nn/modules/linear.py"])
    assert demo.data("ls -n nothing")["files"] == []


def test_highlighting_changes_no_text_also_of_broken_code():
    lines = ['x = """a', 'b""" if 1 else f"{y}"  # c', "\tdef (é:", "  'open", "\x0c z\r"]
    styled = syntax.highlighted(lines)
    assert [unstyled(line) for line in styled] == lines
    styles = {phrase.text: phrase.style for phrase in phrases(styled[1])}
    assert [styles[text] for text in ('b"""', "if", "1", "# c")] == [
        "string",
        "keyword",
        "number",
        "comment",
    ]
