#!/usr/bin/env bash
# Installs the last commit by each route into an empty environment, and runs the quickstart outside
# the checkout. A route is wheel, sdist, git, or a TensorFlow to build against without isolation,
# such as "tensorflow-cpu==2.21.*". The route light installs with NATIVE=0, and serves an ONNX file.
set -euo pipefail

python="${PYTHON:-python3}"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
git clone --quiet "$(dirname "$0")/.." "$work/clone"
cd "$work"
cp clone/examples/quickstart.py .

install() { env/bin/python -m pip install --quiet "$@"; }

check_wheel() {
  local names
  names="$("$python" -m zipfile --list "$1")"
  grep --quiet '^tf_graft/py.typed' <<< "$names"
  grep --quiet '^graft_trees/py.typed' <<< "$names"
  if grep -E 'tests/|\.npz|\.cc |libtensorflow' <<< "$names"; then
    echo "The wheel must not hold these files" >&2
    exit 1
  fi
}

check_light() {
  NATIVE=0 CXX=false install --no-cache-dir "$1" onnxruntime
  if env/bin/python -m pip list 2> /dev/null | grep -iE 'tensorflow|keras'; then exit 1; fi
  env/bin/python -c "
import graft_trees
scores = graft_trees.OnnxPredictor('clone/tests/data/serving/version_1.onnx')(['x = 1'])
assert scores.tolist() == [[5]], scores"
  env/bin/tf-graft predict clone/tests/data/serving/version_1.onnx quickstart.py | grep quickstart
  env/bin/tf-graft similar clone/examples --top 1 | grep clone/examples
}

[ $# -gt 0 ] || set -- wheel sdist git light
for route in "$@"; do
  "$python" -m venv --clear env
  if [ "$route" = light ]; then
    check_light "git+file://$work/clone"
    echo "light: passed"
    continue
  fi
  if [[ "$route" =~ ^(wheel|sdist)$ && ! -d clone/dist ]]; then
    make -C clone wheel > wheel.log || { cat wheel.log; exit 1; }
    check_wheel clone/dist/*.whl
  fi
  case "$route" in
    wheel)
      CXX=false install clone/dist/*manylinux*.whl
      env/bin/python -c "import tf_graft; assert tf_graft.has_cuda()"
      ;;
    sdist) install --no-cache-dir clone/dist/*.tar.gz ;;
    git) install --no-cache-dir "git+file://$work/clone" ;;
    *)
      install "$route" "setuptools>=77"
      install --no-cache-dir --no-build-isolation "git+file://$work/clone"
      ;;
  esac
  env/bin/python -m tf_graft --check | tail -n 1
  env/bin/python quickstart.py | tail -n 2
  echo "$route: passed"
done
