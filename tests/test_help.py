from typer.testing import CliRunner

from restart_loss.cli import app


def test_each_commands_summary_is_whole():
    listed = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    for command in app.registered_commands:
        assert command.callback.__doc__.splitlines()[0] in listed
