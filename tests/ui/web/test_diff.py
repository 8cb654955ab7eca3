"""The page on where two runs part."""

from playwright.sync_api import expect

SOURCE = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        with torch.autocast("cpu", enabled=False):
            y = model(torch.randn(4, 8))  # <img src=x>
        optimizer.zero_grad()
        y.float().square().mean().backward()
        optimizer.step()
"""


def test_both_lines_the_plot_and_a_tolerance(record_script, tdbg_web, visit):
    a, b = record_script(SOURCE), record_script(SOURCE.replace("False", "True"))
    page = visit(tdbg_web(b.folder, "--against", a.folder), "#/diff")
    expect(page.locator(".headline")).to_contain_text("a dtype differs")
    left, right = (each.bounding_box() for each in page.locator(".diff-sides .excerpt").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    expect(page.locator(".diff-sides")).to_contain_text("<img src=x>")

    page.locator(".diff-chart circle.worst").click()
    expect(page.locator(".page")).to_have_attribute("data-page", "graph")
    page.go_back()
    page.get_by_label("Absolute tolerance").fill("1")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".headline")).to_have_text("The runs are the same within the tolerance")

    page.keyboard.press(":")
    page.keyboard.type(f"diff {a.folder}\n")
    expect(page.locator("body")).to_contain_text("is not for the web page")
