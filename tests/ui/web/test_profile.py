"""The Profile page. Its times are real, so only their structure is checked."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect


def test_the_timeline_tables_source_and_trace_work_together(visit, demo_server, demo):
    count = len(demo.data("lp")["nodes"])
    page = visit(demo_server, "#/profile")
    costs = page.get_by_role("region", name="Costs")
    status, first = costs.get_by_role("status"), costs.locator('[data-row="0"]')
    expect(status).to_contain_text(f"{count} ops")
    expect(first).to_contain_text(demo.data("lp -s op_time -r")["nodes"][0]["name"])
    costs.get_by_role("button", name="Sort by Node").click()
    expect(first).to_contain_text(demo.data("lp -s node")["nodes"][0]["name"])

    page.locator(".is-phase.in-backward").first.dispatch_event("click")
    expect(page).to_have_url(re.compile(r"from=\d+&to=\d+"))
    expect(status).not_to_contain_text(f"{count} ops")
    page.get_by_role("button", name="Whole step").click()
    expect(status).to_contain_text(f"{count} ops")

    costs.get_by_role("button", name="Modules").click()
    costs.get_by_role("button", name="standardize", exact=True).click()
    expect(status).to_contain_text(f"{len(demo.data('lp --module standardize')['nodes'])} ops")
    expect(page.locator(".profile-span.dim").first).to_be_attached()
    costs.get_by_role("button", name="Remove the filter standardize").click()

    costs.get_by_role("button", name="Source").click()
    costs.locator(f'[data-line="{demo.origin.line}"]').get_by_role("button").click()
    expect(costs.get_by_role("link", name=demo.origin.node, exact=True)).to_be_attached()
    costs.get_by_label("Search by node").fill("(<b>")
    expect(costs).to_contain_text("No op passes these filters.")

    with page.expect_download() as download:
        page.get_by_role("link", name="Trace for Perfetto").click()
    events = json.loads(Path(download.value.path()).read_text())["traceEvents"]
    assert sum(event.get("cat") == "op" for event in events) == count
    page.get_by_label("Median of steps").check()
    expect(page.get_by_role("heading", name="The median of steps 1 to 10")).to_be_visible()
