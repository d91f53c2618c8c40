"""The `mlagents-transfer` command. Each subcommand is imported only when it is asked for."""

import argparse
import importlib
import sys

from mlagents_transfer.errors import UserError, print_any_text

# Each name is a module of `commands` with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "demo": "train with stock, edit a sensor, and keep the skill, with no Unity needed",
    "doctor": "check the installation, and name the fix for each fault",
    "preview": "show what a transfer would keep, add and lose, and the return that it starts with",
    "adapt": "write a model for the edited scene that acts as the old one did, with no training",
    "convert": "play a stock run in its old scene, so that an agent with other sensors can learn from it",
    "export": "write a run that stock ML-Agents can resume",
    "compare": "find out whether transfer helps, over several arms and seeds",
    "report": "write the comparison report for runs that already exist",
    "inspect": "print a run's sensors, actions, mapping, verdict and final reward",
    "evaluate": "play an exported model in a scene",
}


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    print_any_text()
    parser = argparse.ArgumentParser(
        prog="mlagents-transfer", description="Change the scene, keep the skill."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv[:1] == [name]:
            command = importlib.import_module(f"mlagents_transfer.commands.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(argv)
    try:
        return command.run(args)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
