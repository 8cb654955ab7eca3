"""`run`, `continue` and the other commands that let a program go or stop it."""

from __future__ import annotations

import re
import signal
import time

from tdbg.commands import groups
from tdbg.commands.arguments import node_names, op_names, pattern, positive
from tdbg.commands.browsing import filters
from tdbg.commands.browsing.tensors import list_tensors
from tdbg.commands.calling import call
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.live.cursor import LiveCursor, live
from tdbg.commands.live.screens import MENU, screen
from tdbg.commands.profile.listing import list_profile
from tdbg.commands.views import Lines, Paragraph, Request, View
from tdbg.control.orders import Order, Watch
from tdbg.errors import UsageError

_GRACE = 10.0  # seconds to end, before the next and firmer way is tried
_TICK = 0.05  # seconds
_MOST_OUTPUT = 4 * 10**6  # bytes

Pattern = re.Pattern[str] | None


@command(
    "run",
    "r",
    group=groups.LIVE,
    arguments=[
        Argument("-t", "--times", value="T", parse=positive, help="run this many steps"),
        Argument("-n", "--no_debug", help="leave the steps' ops out of the recording"),
        Argument("-p", "--profile", help="show the profile afterwards, as `lp` does"),
        Argument(
            "-f",
            "--till_filter_pass",
            value="FILTER",
            complete=filters.complete,
            help="run until a tensor passes this filter or expression, as `lt -f` takes them",
        ),
        pattern(
            "-fenn",
            "--filter_exclude_node_names",
            complete=node_names,
            help="do not watch the nodes whose name has a match",
        ),
        pattern(
            "--node_name_filter",
            complete=node_names,
            help="watch only the nodes whose name has a match",
        ),
        pattern("--op_type_filter", complete=op_names, help="watch only the ops that have a match"),
        pattern("--tensor_dtype_filter", help="watch only the tensors whose dtype has a match"),
    ],
    examples=[
        ("run -t 3", "from the start, pause before step 3"),
        ("run --op_type_filter mm", "one step, and list its products"),
        ("run -f has_inf_or_nan", "pause right after the first op that makes a NaN or Inf"),
    ],
)
def run(
    cursor: Cursor,
    times: int | None,
    no_debug: bool,
    profile: bool,
    till_filter_pass: str | None,
    filter_exclude_node_names: Pattern,
    node_name_filter: Pattern,
    op_type_filter: Pattern,
    tensor_dtype_filter: Pattern,
) -> View:
    """Run a step, or the rest of this one, and pause before the next.

    The options that take a REGEX choose the tensors that -f tests. Without -f, those tensors are
    listed after the step. A breakpoint pauses earlier, and so does Ctrl-C. With -n there are no
    breakpoints, but a NaN or Inf that does harm still stops the program.
    """
    steered = live(cursor)
    of_ops = {"-n": node_name_filter, "-t": op_type_filter}
    patterns = of_ops | {
        "--tensor_dtype_filter": tensor_dtype_filter,
        "-fenn": filter_exclude_node_names,
    }
    watch = Watch(till_filter_pass, *(each and each.pattern for each in patterns.values()))
    if no_debug and watch != Watch():
        raise UsageError("-n records nothing, so it takes no filter.")
    if no_debug and profile:
        raise UsageError("-n records nothing, so there would be no profile.")
    check_filter(steered, till_filter_pass)
    if till_filter_pass is None:
        order = Order(steps=times or 1, is_recorded=not no_debug)
    else:
        order = Order(steps=times, watch=watch)
    steered.resume(order)
    view = screen(steered)
    if profile and steered.pause is not None:
        listed = call(steered, list_profile, _options(of_ops))
        data = view.data | {"profile": listed.data}
        return View(data, [view.parts[0], *listed.parts], [*MENU, *listed.menu])
    if till_filter_pass is None and any(patterns.values()) and steered.pause is not None:
        listed = call(steered, list_tensors, _options(patterns))
        return View(
            view.data | {"tensors": listed.data["tensors"]}, [view.parts[0], *listed.parts], MENU
        )
    return view


@command("continue", group=groups.LIVE, examples=[("continue", "")])
def go_on(cursor: Cursor) -> View:
    """Run until a breakpoint, harm or the end. Ctrl-C pauses."""
    live(cursor).resume(Order())
    return screen(live(cursor))


@command("where", group=groups.LIVE, examples=[("where", "")])
def where(cursor: Cursor) -> View:
    """Show where the program is paused, and wait for that if it is still on its way."""
    steered = live(cursor)
    steered.wait("waiting for the program to come to an op")
    if steered.pause is not None:
        steered.go_to(steered.first_step)
    return screen(steered)


@command("pause", group=groups.LIVE, examples=[("pause", "")])
def pause(cursor: Cursor) -> View:
    """Pause the program at its next op, and show where that is."""
    live(cursor).ask_to_pause()
    return where.handler(cursor)


@command("output", group=groups.LIVE, examples=[("output", "")])
def output(cursor: Cursor) -> View:
    """Show what the program has printed. The terminal UI has only its last lines in sight."""
    if (printed := live(cursor).output) is None:
        return View({"lines": []}, [Paragraph("The program prints straight to its own output.")])
    lines = printed.last_lines(_MOST_OUTPUT)
    shown = Lines(lines, len(lines) - 1) if lines else Paragraph("It has printed nothing.")
    return View({"lines": lines}, [shown], MENU)


@command("detach", group=groups.LIVE, examples=[("detach", "")])
def detach(cursor: Cursor) -> View:
    """Let the program run on by itself, and leave the prompt. So does `exit`."""
    live(cursor).program.detach()
    request = Request("notice", "It runs on by itself.") if cursor.is_confined else Request("exit")
    return View({"state": live(cursor).program.state}, request=request)


@command("terminate", "kill", group=groups.LIVE, examples=[("terminate", "")])
def terminate(cursor: Cursor) -> View:
    """End the program, and stay at the prompt with its recording.

    SystemExit is raised in it, so its `finally` blocks run and its values are saved. If it has not
    ended after ten seconds it gets SIGTERM, and ten seconds later SIGKILL.
    """
    steered = live(cursor)
    is_stuck = steered.program.state == "running" and steered.is_pausing
    steered.attach()
    program = steered.program
    program.tell("terminate")
    for number in (None, signal.SIGTERM, signal.SIGKILL)[is_stuck:]:
        if number is not None and not program.process.has_ended():
            program.process.send_signal(number)
        _wait_for_end(steered, time.monotonic() + _GRACE)
    program.wait(lambda: not program.process.has_ended())  # for the last of its channel
    steered.catch_up()
    return screen(steered)


def check_filter(cursor: LiveCursor, text: str | None) -> None:
    cursor.paused()  # The program's own filters are known from then on.
    if text is not None and text not in cursor.registry.filters:
        filters.expression(text, cursor.registry.filters)


def _wait_for_end(cursor: LiveCursor, deadline: float) -> None:
    """Its channel closes before its exit handlers have run, so that is not yet its end."""
    program = cursor.program
    while not program.process.has_ended() and time.monotonic() < deadline:
        cursor.progress.report("waiting for the program to end")
        time.sleep(_TICK)
        program.poll()
        if program.state == "paused":  # A process that it started has called.
            program.tell("terminate")


def _options(patterns: dict[str, Pattern]) -> list[str]:
    return [f"{flag}={each.pattern}" for flag, each in patterns.items() if each]


COMMANDS = [run, go_on, pause, where, output, terminate, detach]
