"""Real simulator runs in which a site misbehaves. Stock NVFlare exits 0 or hangs in these."""

import signal

import pytest

from support.commands import Command, flags, run_info

pytestmark = pytest.mark.nvflare


def start(out, *arms, environment=None, **settings):
    arguments = flags(arms=[f"support.own_code:{arm}" for arm in arms], **settings)
    return Command("demo", "--out", out, *arguments, **(environment or {}))


@pytest.mark.parametrize(
    ("arm", "cause", "settings"),
    [
        ("Dies", "lost its process, which was ended by SIGKILL", {}),
        ("Hangs", "no sign of life for 30 s", {"federation__timeout": 30}),
    ],
)
def test_a_faulty_site_fails_the_run_and_is_named(tmp_path, arm, cause, settings):
    # NVFlare splits paths at spaces, and fails in a TMPDIR too long for a socket. Either way no round would be done.
    temporary = tmp_path / ("my temporary files" + "_" * 60)
    temporary.mkdir()
    output = start(tmp_path / "run", arm, environment={"TMPDIR": temporary}, **settings).finish(expected=1)
    info = run_info(tmp_path / "run")
    assert (info["status"], info["rounds_done"]) == ("failed", 1)
    assert info["error"].startswith("Site site-2 ") and cause in info["error"]
    assert info["error"] in output and "Traceback" not in output


def test_ctrl_c_leaves_no_process_and_no_second_command_gets_in(tmp_path, cli):
    hold, out = tmp_path / "hold", tmp_path / "run"
    hold.touch()
    command = start(out, "Waits", environment={"HOLD": hold})
    command.wait_for_rounds(out, 1)
    second = cli("demo", "--out", out, "--resume", *flags(arms=["support.own_code:Waits"]))
    assert (second.code, "Another fedmolar command" in second.err) == (2, True)
    command.process.send_signal(signal.SIGINT)
    assert "--resume" in command.finish(expected=1)
    assert run_info(out)["status"] == "failed"
