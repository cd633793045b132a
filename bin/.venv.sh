# Sourced by the scripts beside it. `prepare EXTRA...` installs Plait into .venv, again when pyproject.toml changes.
root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
venv=$root/.venv

prepare() {
    local extras stamp
    extras=$(IFS=,; echo "$*")
    stamp=$venv/.installed-$extras
    cmp -s "$root/pyproject.toml" "$stamp" && return
    if [ ! -x "$venv/bin/pip" ]; then
        "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
            echo "Plait needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
            exit 2
        }
        "${PYTHON:-python3}" -m venv "$venv"
    fi
    echo "Installing Plait and its dependencies into $venv" >&2
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check --editable "$root${extras:+[$extras]}" >&2
    "$venv/bin/python" -m compileall -qq -j0 "$venv/lib" || true  # on every core; some packages ship broken samples
    compile
    cp "$root/pyproject.toml" "$stamp"
}

# pip leaves an editable install uncompiled, and under PYTHONDONTWRITEBYTECODE each start would compile it again.
compile() {
    "$venv/bin/python" -m compileall -q "$root/actors" "$root/protocol" >&2
}
