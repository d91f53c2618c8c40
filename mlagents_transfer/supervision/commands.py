"""What a supervisor is told, and what it asks for."""

from enum import Enum
from typing import NamedTuple

from mlagents_transfer.returns.estimate import Tally

# Players beside the ledger's AGENT. From 0 up, a player is the source through that guess at the mapping.
RANDOM = -2
BEST = -3  # the best model so far


class Phase(Enum):
    CHECKING = "checking"  # whether the mapping in use plays as well as the source did
    SEARCHING = "searching"  # for a better one
    TESTING = "testing"  # whether the source is of any use here, before its student or rival is judged
    JUDGING = "judging"  # whether the skill arrived
    TRAINING = "training"


class Rules(NamedTuple):
    """From the config."""

    max_steps: int
    is_contest: bool = False  # self-play
    stop_return: float | None = None
    stop_patience: int | None = None
    may_hold: bool = False  # whether to return to the best model after a clear loss
    may_freeze: bool = False  # whether to keep a flawless policy as it is
    may_challenge: bool = False
    search_episodes: int | None = None
    trains_groups: bool = False
    may_try_mappings: bool = True  # whether returns can tell one from another
    min_episodes: int = 0  # before a verdict


class Traits(NamedTuple):
    """Of a transfer's method."""

    uses_mapping: bool = False
    acts_as_source: bool = False
    may_drop_source: bool = True


class Lesson(NamedTuple):
    numbers: dict[str, int]  # of each environment parameter that has a curriculum
    is_last: bool


NO_CURRICULUM = Lesson({}, is_last=True)


class Status(NamedTuple):
    """Of the run, now."""

    step: int
    skipped_steps: int = 0
    is_teaching: bool = False
    has_skill: bool = False
    acts_as_source: bool = False  # from its first step
    has_given_up: bool = False
    is_free: bool = False  # whether the method has left the actor to RL
    has_additions: bool = False  # whether the edit has added inputs or actions
    input_use: float | None = None  # how much its actions depend on new inputs, where 1 is on nothing else
    look_alike: str | None = None  # a new input that looks like an old one which it relies on
    likeness: float | None = None  # from 0 to 1, how far a challenger relies on the incumbent's inputs
    is_wanted: bool = True  # an agent that still plays as its pool does is not
    faces_source: bool = False  # under self-play, whether each opposing team has a source to play for it
    lesson: Lesson = NO_CURRICULUM


class Best(NamedTuple):
    """A model, with the returns that chose it and others that did not."""

    step: int
    chosen_by: Tally
    returns: Tally


class Say(NamedTuple):
    text: str
    is_warning: bool = False


class Onto(Enum):
    MAPPING = "mapping"
    OTHER_METHOD = "other method"
    SCRATCH = "scratch"


class Restart(NamedTuple):
    """Drop what was learned, and start again."""

    onto: Onto
    guess: int


class Snapshot(NamedTuple):
    """Copy the weights. Only the latest two copies can become the best."""

    step: int


class KeepBest(NamedTuple):
    best: Best | None  # None removes it


class RestoreActor(NamedTuple):
    """To the best model's."""


class BeginChallenge(NamedTuple):
    """Set the agent aside, and train a challenger."""

    keeps_best: bool  # in the agent's place
    is_stand_in: bool  # whether it reads the look-alike in place of the old input. Otherwise it is loosened.


class EndChallenge(NamedTuple):
    keeps_challenger: bool


class Probation(NamedTuple):
    """While it is on, the agent trains on, and what is saved is the agent as it was."""

    is_on: bool


class Report(NamedTuple):
    """For TensorBoard, which has no return of an episode that does not end."""

    rate: float


class Stop(NamedTuple):
    reason: str


Command = (
    Say
    | Restart
    | Snapshot
    | KeepBest
    | RestoreActor
    | BeginChallenge
    | EndChallenge
    | Probation
    | Report
    | Stop
)
