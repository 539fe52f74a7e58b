"""Opening a checkpoint of any format, and making sure that it belongs to the fit at hand."""

from setwise._compat.checkpoints import read_checkpoint
from setwise._files import PathLike, load_archive
from setwise._records import decode_tree, must_be_whole
from setwise._search.ledger import FORMAT_VERSION, Checkpoint
from setwise._training.options import Options
from setwise._training.problem import Problem
from setwise.errors import InputError


def load_checkpoint(path: PathLike) -> Checkpoint:
    version, header, arrays = load_archive(path, "checkpoint", FORMAT_VERSION)
    with must_be_whole(path, "checkpoint"):
        stored = decode_tree(header, arrays) if version == FORMAT_VERSION else read_checkpoint(version, header, arrays)
        if not isinstance(stored, Checkpoint):
            raise TypeError("it holds no checkpoint")
    return stored


def resumed(stored: Checkpoint, path: PathLike, problem: Problem, options: Options) -> tuple[Checkpoint, Problem]:
    """Return the state to go on from, and the problem as its members saw it. Another fit's checkpoint is refused."""
    state = stored.matched(problem)
    if state is None or state.options != options:
        what = "data" if state is None else "options"
        raise InputError(
            f"The checkpoint '{path}' belongs to a fit with other {what}. "
            f"Give the same {what} to go on, or delete the checkpoint to start afresh."
        )
    return state, problem.under(state.preprocessing, state.folds, state.sample)
