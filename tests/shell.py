"""The command line, as a test types it."""

import json
import shlex
from pathlib import Path

from click.testing import CliRunner

from derive.cli import main


class Shell:
    """Runs commands as they would be typed, in an empty folder."""

    def run(self, line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, line):
        return json.loads(self.run(f"{line} --json").stdout)

    def refusal(self, line):
        """Return the message of a command that must fail, having printed no result and changed no file."""
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        result = self.run(line, 2)
        assert result.stdout == ""
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        return result.stderr

    def write(self, name, text, encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
