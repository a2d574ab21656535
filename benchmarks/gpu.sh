#!/bin/sh
# Run gpu.py in .venv, or else on the machine's own PyTorch with the archive that pack.py wrote.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -x "$root/.venv/bin/python" ]; then
    exec "$root/.venv/bin/python" "$root/benchmarks/gpu.py" "$@"
fi

archive=$root/benchmarks/offline.tar.gz
if [ ! -f "$archive" ]; then
    echo "error: there is neither .venv nor $archive. Run \`make setup\`, or run" \
        "\`make bench-pack\` on a machine with a network and bring the archive here." >&2
    exit 1
fi
python=${PYTHON:-python3}
packed=$(mktemp -d)
trap 'rm -rf "$packed"' EXIT
tar -xzf "$archive" -C "$packed"
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
if [ "$version" != "$(cat "$packed/python-version")" ]; then
    echo "error: $archive is not for Python $version." \
        "Pack it again with \`make bench-pack ARGS=\"--python $version\"\`." >&2
    exit 1
fi

# As an installation would, so that no timed command compiles the source.
unset PYTHONDONTWRITEBYTECODE
"$python" -m compileall -qq -j 0 "$packed/site" "$root/pipeline" "$root/models" || true
PATH=$packed/bin:$PATH PYTHONPATH=$root/src:$packed/site "$python" "$root/benchmarks/gpu.py" "$@"
