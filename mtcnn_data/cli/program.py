"""What both command lines share: results on stdout, progress and one-line errors on stderr."""

import logging
from typing import Any

import click

from mtcnn_data.core.errors import UserError, log, redact
from mtcnn_data.core.process import tune_own_process


class Program(click.Group):
    """Turns a user's mistake or a failing disk into one message and a non-zero status."""

    def invoke(self, context: click.Context) -> Any:
        """Runs a command in a tuned process, with the log on stderr."""
        log.handlers, log.propagate = [logging.StreamHandler()], False
        log.setLevel(logging.INFO)
        tune_own_process()
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"{redact(str(error))}. Mend that, then run the command again.") from None
        except KeyboardInterrupt:
            click.echo("Interrupted. Run the same command to go on.", err=True)
            context.exit(130)

    def list_commands(self, context: click.Context) -> list[str]:
        """In the order in which they were added, which is the order of use."""
        return list(self.commands)


def emit(as_json: bool, result: Any, text: str) -> None:
    """Prints a command's result on stdout: `result` as JSON, or else `text`."""
    import msgspec

    click.echo(msgspec.json.encode(result) if as_json else text)
