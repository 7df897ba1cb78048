"""Runs the ```console blocks of a page, and compares what they print with what the page shows.

To check one page: pytest tests/docs/test_examples.py -k guides/paged

Commands
  - A line that begins with `$ ` is a command for bash, and the lines under it are its output (stdout and stderr).
    A command goes on after a line that ends with `\\` or `|`, and through a here-document.
  - A page's blocks run in order, in one scratch folder that links to everything in the repository's root.
  - `$ export NAME=VALUE` holds for the rest of the page, and `$ echo $?` prints the last command's exit status.
  - No cluster is within reach. Write commands that need one in a ```sh block, which is not run.

Output
  - A line that is only `...` stands for any number of lines.
  - Within a line, `...` stands for any text, such as a time that changes.
  - A command that fails must show some of its output.

Client commands (explain, report, audit, gate, curl)
  - `$ restart-loss demo [FILE]`, with or without `&`, serves until the next demo or the end of the page.
  - `<!-- demo: FILE -->` on a line of its own does the same unseen. Without FILE the recording's times move to now.
  - Write the usual ports, as in `curl -s localhost:10098/api/v1/runs`. The test swaps 10097 and 10098 for free ones.

Files
  - `<!-- file: settings.yaml -->` on the line before a code block saves that block in the scratch folder.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import tokens_of
from tests.programs import ROOT, wait_for
from tests.servers import free_port
from tests.test_commands import kubeconfig_for

_COMMAND = re.compile(
    r"""^\$[ ]( (?:.*[\\|]\n)* (?: .*<<[ ]?'?(\w+)'?.*\n (?:.*\n)*? \2\n | .*\n ) )  # The command.
        ( (?:(?!\$[ ]).*\n)* )  # Its output.""",
    re.MULTILINE | re.VERBOSE,
)


def matches(shown, printed):
    def lines(text):
        return [line.rstrip() for line in text.rstrip().splitlines()]

    pattern = "".join(
        r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(printed))))


def run_examples(text, folder):
    terminal, file = Terminal(folder), None
    try:
        for token in tokens_of(text):
            if token.type == "html_block":
                for kind, value in re.findall(r"<!-- (demo|file):?(.*?) -->", token.content):
                    if kind == "demo":
                        terminal.run(f"restart-loss demo {value}")
                    else:
                        file = folder / value.strip()
            elif token.type == "fence" and file:
                assert file.resolve().is_relative_to(folder.resolve()), f"{file} would be written to the repository"
                file.write_text(token.content)
                file = None
            elif token.type == "fence" and token.info == "console":
                assert token.content.startswith("$ "), f"line {token.map[0] + 2} is not a command"
                for command, _, shown in _COMMAND.findall(token.content):
                    printed = terminal.run(command)
                    may_pass = terminal.status == 0 or shown.strip(". \n")
                    assert may_pass, f"$ {command}failed with {terminal.status}:\n{printed}"
                    assert matches(shown, printed), f"$ {command}The page shows:\n{shown}\nIt printed:\n{printed}"
    finally:
        terminal.stop_demo()


class Terminal:
    def __init__(self, folder):
        for entry in ROOT.glob("[!.]*"):
            (folder / entry.name).symlink_to(entry)
        self.status = 0
        self._folder = folder
        self._demo = None
        self._exports = ""
        self._ports = {"10097": str(free_port()), "10098": str(free_port())}
        # Without a kubeconfig, kubectl would try localhost:8080.
        env = kubeconfig_for(folder, f"http://127.0.0.1:{free_port()}")
        self._env = {name: value for name, value in env.items() if not name.startswith("RESTART_LOSS_")} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join([str(ROOT / "exporter"), str(ROOT / "sdk")]),
            "PYTHONUNBUFFERED": "1",
            "COLUMNS": "120",
            "RESTART_LOSS_API_ADDRESS": f"127.0.0.1:{self._ports['10098']}",
            "RESTART_LOSS_METRICS_ADDRESS": f"127.0.0.1:{self._ports['10097']}",
        }

    def run(self, command):
        for usual, free in self._ports.items():
            command = re.sub(rf"(localhost|127\.0\.0\.1):{usual}\b", f"127.0.0.1:{free}", command)
        if command.startswith("export "):
            self._exports += command
        if re.match(r"restart-loss demo\b(?!.*--help)", command):
            printed = self._start_demo(command.rstrip("& \n"))
        else:
            process = self._bash(f"(exit {self.status})\n{command}", subprocess.PIPE)
            try:
                printed, self.status = process.communicate(timeout=120)[0], process.returncode
            finally:
                process.kill()
        for usual, free in self._ports.items():
            printed = re.sub(rf":{free}\b", f":{usual}", printed)
        return printed

    def stop_demo(self):
        if self._demo:
            self._demo.kill()
            self._demo.wait()

    def _start_demo(self, command):
        self.stop_demo()
        log = self._folder / ".demo-output"
        with log.open("w") as output:
            self._demo = self._bash(f'exec {command} --metrics-address "$RESTART_LOSS_METRICS_ADDRESS"', output)

        def is_serving():
            assert self._demo.poll() is None, f"$ {command}\n{log.read_text()}"
            return re.search(r"^Incident page: .*\n", log.read_text(), re.MULTILINE)

        wait_for(is_serving, command)
        self.status = 0
        return log.read_text()

    def _bash(self, script, output):
        return subprocess.Popen(
            ["bash", "-c", self._exports + script],
            cwd=self._folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )
