"""A player's life: read Unity's command line, reach the trainer, and run a scene until it closes."""

import argparse
import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import grpc
from mlagents_envs.communicator_objects.command_pb2 import QUIT, RESET
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim import wire
from mlagents_transfer.sim.scene import Context, Scene

EDITOR_PORT = 5004

_EXCHANGE = "/communicator_objects.UnityToExternalProto/Exchange"
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]


class UnknownSceneError(UserError):
    """Ends the player with code 22, as it does Unity's example builds."""


def serve(scene_factory: Callable[[Context], Scene], argv: Sequence[str] | None = None) -> int:
    """Be a Unity player for the scene that `scene_factory` builds, and return the exit code.

    `argv` defaults to the process's arguments. The module `scene` has an example.
    """
    argv = sys.argv[1:] if argv is None else argv
    try:
        flags, context = read_arguments(argv)
        scene = scene_factory(context)
        port = flags.port or EDITOR_PORT
        with grpc.insecure_channel(f"127.0.0.1:{port}", _CHANNEL_OPTIONS) as channel:
            exchange = channel.unary_unary(_EXCHANGE, response_deserializer=UnityMessageProto.FromString)
            context.rng.seed(_greet(exchange, port, flags.wait))
            with _stop_button() as stop:
                _play(exchange, scene, context, wire.Codec(flags.behavior_name), stop, flags.step_ms)
    except UserError as error:
        _log(f"error: {error}", argv)
        return 22 if isinstance(error, UnknownSceneError) else 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        import traceback

        _log("".join(traceback.format_exception(error)), argv)
        return 1
    return 0


def read_arguments(argv: Sequence[str]) -> tuple[argparse.Namespace, Context]:
    flags, _ = _parser().parse_known_args(argv)
    name = os.environ.get("SCENE_NAME") or flags.scene
    return flags, Context(name, flags.agents, flags.observation, flags.teacher_sensor, flags.edit)


def _greet(exchange: Any, port: int, wait: float) -> int:
    """Wait for the trainer, and return its seed."""
    print(f"Waiting for a trainer on port {port}.", flush=True)
    deadline = time.monotonic() + wait
    while (left := deadline - time.monotonic()) > 0:
        # A trainer that is just closing can still take the call, so a failure is no reason to give up.
        with contextlib.suppress(grpc.RpcError):
            reply = exchange(wire.greeting(), timeout=left, wait_for_ready=True)
            if reply.header.status == wire.OK:
                print("Connected.", flush=True)
                return reply.unity_input.rl_initialization_input.seed
        time.sleep(0.1)
    raise UserError(f"No trainer answered on port {port} in {wait:g} s. Start one, or raise --wait.")


def _play(
    exchange: Any, scene: Scene, context: Context, codec: wire.Codec, stop: threading.Event, step_ms: int
) -> None:
    request = wire.header(wire.OK)
    try:
        while not stop.is_set():
            reply = exchange(request)
            rl_input = reply.unity_input.rl_input
            if reply.header.status != wire.OK or rl_input.command == QUIT:
                return
            context.parameters.receive(rl_input.side_channel)
            reports = scene.reset() if rl_input.command == RESET else scene.step(codec.actions(rl_input))
            request = codec.encode(reports)
            if step_ms:
                time.sleep(step_ms / 1000)
        exchange(wire.header(wire.CLOSED), timeout=5)
    except grpc.RpcError as error:
        # Trainers often drop the connection before their goodbye has arrived, so only this one is a fault.
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise UserError(f"The trainer refused a message: {error.details()}. Lower --agents.") from error


@contextlib.contextmanager
def _stop_button() -> Iterator[threading.Event]:
    """Make Ctrl-C the Editor's Stop button: the player says goodbye, so that the trainer saves and ends.

    The goodbye must wait for the call in progress, as two at once garble the trainer's pipe. A second Ctrl-C
    does not wait.
    """
    stop = threading.Event()

    def press(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, press)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)


def _log(message: str, argv: Sequence[str]) -> None:
    """The trainer hides a player's output, so a message also goes to the log file that it names."""
    print(message, file=sys.stderr)
    for flag, path in itertools.pairwise(argv):
        if flag.lower() == "-logfile" and path != "-":
            with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as log:
                print(message, file=log)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


def _parser() -> argparse.ArgumentParser:
    # Without `-h`, which would swallow Unity's own flags that start with that letter.
    parser = _Parser(description="A stand-in for a Unity player.", add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("--help", action="help", help="show this text")
    add("--mlagents-scene-name", "--scene", dest="scene", metavar="NAME", help="SCENE_NAME overrides it")
    add("--agents", type=_within(1, 10_000), metavar="N", help="agents in the scene")
    add("--observation", metavar="VARIANT", help="what the agents see, in scenes that offer a choice")
    add("--teacher-sensor", action="store_true", help="add the source scene's sensor to a target scene")
    add(
        "--edit", type=_names, action="extend", default=[], metavar="A,B", help="Inspector edits to the agent"
    )
    add("--behavior-name", metavar="NAME", help="rename the scene's behaviour")
    add("--step-ms", type=_within(0, 10_000), default=0, metavar="MS", help="sleep so long at each step")
    add("--mlagents-port", dest="port", type=_within(1, 65_535), help=f"default {EDITOR_PORT}, the Editor's")
    add("--wait", type=_within(1, 10**6), default=300, metavar="SECONDS", help="for the trainer; default 300")
    return parser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _within(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"needs a whole number from {low} to {high}, not {text!r}")
        return int(text)

    return parse
