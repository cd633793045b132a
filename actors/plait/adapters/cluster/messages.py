"""What home asks of a worker, and what the worker answers. Both travel as MessagePack."""

import msgspec
from msgspec import Struct

from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol.events import union
from plait_protocol.settings import Settings


class File(Struct, frozen=True):
    """A file that travels outside git. A link's `content` is its target."""

    mode: int
    content: bytes


Files = dict[bytes, File | None]  # by path; None is a deletion


class Layout(Struct, frozen=True):
    """What a repository needs beside its objects, so that git treats its files as it does at home."""

    key: str  # tells the project from all others
    config: dict[str, str]
    exclude: bytes
    attributes: bytes
    lfs: bool


class SessionConfig(Struct, frozen=True):
    """How the commands of one session are run."""

    layout: Layout
    settings: Settings
    folder: str
    trusted: str | None
    key_variables: tuple[str, ...]  # the names of the variables that hold providers' keys
    copies: Files


class Wanted(Struct, frozen=True):
    """Commits, without their history, and trees. `module` is the path of a submodule, or empty for the project."""

    module: bytes
    commits: tuple[str, ...]
    trees: tuple[str, ...]


class Part(Struct, frozen=True):
    """The next bytes of the git pack, or of the LFS object `oid`."""

    oid: str
    data: bytes


class Changes(Struct, frozen=True):
    """The tree that a command left, and what home lacks of it."""

    tree: str
    pack: bytes
    lfs: dict[str, bytes]


class Request(Struct, frozen=True, tag=True):
    pass


class Reply(Struct, frozen=True, tag=True):
    pass


class Offer(Request, frozen=True):
    """Asks what the worker lacks. With `config`, it begins the session."""

    wanted: tuple[Wanted, ...]
    config: SessionConfig | None


class Missing(Reply, frozen=True):
    """What the worker lacks of each repository, with trees that it has in full, for home to pack against."""

    wanted: tuple[tuple[Wanted, tuple[str, ...]], ...]


class Upload(Request, frozen=True):
    """A batch of parts. The last batch of a transfer names what it `completes`."""

    parts: tuple[Part, ...]
    completes: Wanted | None


class Prepare(Request, frozen=True):
    """Brings the holder's worktree to `tree` and `ignored`. The first one also checks out `start` and runs `setup`."""

    holder: Address
    start: str
    tree: str
    ignored: Files


class Run(Request, frozen=True):
    """Runs a command or a check. With `keep`, the session stays open afterwards."""

    effect: fx.RunCommand | fx.Check
    keep: bool


class End(Request, frozen=True):
    """Ends the session. The answer comes once all of its processes are gone."""


class Ready(Reply, frozen=True):
    path: str = ""  # of the worktree, after `Prepare`


class Ran(Reply, frozen=True):
    result: fx.Exited | fx.Checked
    changes: Changes | None = None
    refusal: str = ""  # why the command's changes cannot come home
    hosts: tuple[str, ...] = ()  # that are open on the worker, after a check of the trusted commit
    lost_edits: tuple[bytes, ...] = ()  # as in `Worktree.lost_edits`, after a command


class SetupFailure(Reply, frozen=True):
    """The `setup` command failed."""

    detail: str
    refused: tuple[str, ...] = ()


class Gone(Reply, frozen=True):
    """The worker is closing, or no longer has the session."""


class WorkerFailed(Reply, frozen=True):
    """Something is wrong with the worker itself."""

    detail: str


class Envelope(Struct, frozen=True):
    """`reservation` is the key of the Dask task that holds this request's thread. `session` is its first task's key."""

    reservation: str
    session: str
    request: Offer | Upload | Prepare | Run | End
    hosts: tuple[str, ...] = ()  # that are open in the project


encode = msgspec.msgpack.encode
decode_envelope = msgspec.msgpack.Decoder(Envelope).decode
decode_reply = msgspec.msgpack.Decoder(union(tuple(Reply.__subclasses__()))).decode
