"""What keeps a ticket's work from being pushed until a maintainer agrees."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from plait.core.tickets.effects import Doubt
from plait.core.tickets.task import short_id
from plait.core.wording import blocking
from plait_protocol.values import Finding

# A push would run these with the repository's secrets, before anyone has read them.
CI_CONFIGURATION = re.compile(
    r"(?i)\.(github|gitea|forgejo)(/(workflows|actions)(/.*)?)?|(.*/)?action\.ya?ml|(.*/)?Jenkinsfile[^/]*"
    r"|\.(ci|circleci|buildkite|woodpecker|semaphore|tekton|teamcity|builds|azure-pipelines|gitlab/ci)(/.*)?"
    r"|\.?(gitlab-ci|travis|drone|woodpecker|cirrus|appveyor|azure-pipelines[^/]*|bitbucket-pipelines|cloudbuild"
    r"|buildspec|codemagic)\.(ya?ml|star|jsonnet)",
    re.DOTALL,
)


def doubts(findings: Sequence[Finding], unpushed: Mapping[str, str], diff: Callable[[str], str]) -> Iterator[Doubt]:
    """`unpushed` has the id of each changed file's content, where the remote lacks that content.

    Each doubt's key is made from that id, so a maintainer's agreement covers only the content that was shown.
    """
    for path, content in unpushed.items():
        if CI_CONFIGURATION.fullmatch(path):
            yield Doubt(short_id(f"{path} {content}"), f"It changes the configuration of CI in {path}:", diff(path))
    for found in blocking.blocking(findings):
        if found.path is None or found.path in unpushed or found.only_in_history:
            key = short_id(f"{found.kind} {found.path} {unpushed.get(found.path or '')}")
            yield Doubt(key, *blocking.listed([found]))
