"""A remote to push to, and a `gh` that only listens."""

from support.steps import install


def add_origin(repo, monkeypatch):
    """Returns the bare repository, which has `main`. What `gh` is given goes to the file `heard` beside it."""
    origin = repo.root.parent / "origin"
    repo.git("init", "--quiet", "--bare", str(origin))
    repo.git("remote", "add", "origin", str(origin))
    repo.git("push", "--quiet", "origin", "main")
    script = f'{{ echo "$@"; cat; echo $OPENAI_API_KEY; }} > {origin.parent}/heard; echo https://example.test/pull/1'
    install(monkeypatch, origin.parent / "bin", "gh", script)
    return origin
