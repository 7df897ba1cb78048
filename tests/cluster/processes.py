"""Programs that a test runs on the host, each with a log of its own."""

import subprocess

import httpx

from tests.programs import wait_for

STOP_SECONDS = 10


def try_get(url, **options):
    """The response, or None while nothing answers."""
    try:
        return httpx.get(url, trust_env=False, **options)
    except httpx.TransportError:
        return None


class Program:
    def __init__(self, command, log_path, **popen_options):
        self.command = [str(word) for word in command]
        self.log_path = log_path
        self._popen_options = popen_options
        self.start()

    def start(self):
        """Starts it again after `stop` or `kill`. The log goes on."""
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._popen_options
            )

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self):
        self.process.kill()
        return self.process.wait()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for(self, condition, what):
        """Waits for the condition, but fails at once if the program exits."""

        def check():
            assert self.process.poll() is None, f"{self.log_path.stem} exited:\n{self.log()[-3000:]}"
            return condition()

        return wait_for(check, what)

    def wait_for_url(self, url):
        self.wait_for(lambda: (response := try_get(url)) and response.is_success, url)


class Host:
    """Starts programs for one test, and stops them all when it ends."""

    def __init__(self, directory):
        self.directory = directory
        self.programs = []

    def start(self, name, command, **popen_options):
        program = Program(command, self.directory / f"{name}-{len(self.programs)}.log", **popen_options)
        self.programs.append(program)
        return program

    def close(self):
        for program in reversed(self.programs):
            program.kill()

    def diagnostics(self):
        for program in self.programs:
            yield program.log_path.stem, "\n".join(program.log().splitlines()[-40:])
