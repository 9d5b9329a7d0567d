#!/usr/bin/env bash
# Makes an sdist in dist/, and from it a manylinux wheel with the CUDA kernels, for the TensorFlow
# that `python` has. The compilers come from conda-forge, since they can target an old glibc.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba > /dev/null || [ "$(uname -m)" != x86_64 ]; then
  echo "A manylinux wheel needs micromamba on x86-64." \
    "\`pip wheel --no-deps .\` makes one for this machine only." >&2
  exit 1
fi

work="$PWD/build/wheel"
create() { micromamba create --yes --quiet --channel conda-forge --prefix "$work/$1" "${@:2}"; }
rm -rf "$work"
# CUDA 12 runs on every driver and card that TensorFlow does.
create tools gxx_impl_linux-64=12 sysroot_linux-64=2.17 patchelf cuda-version=12.9 cuda-nvcc-tools \
  cuda-nvcc-dev_linux-64 cuda-nvvm-impl cuda-cudart-static cuda-cudart-dev
create runtime --no-deps libstdcxx-ng=7.3

export PATH="$PATH:$work/tools/bin" CXX=x86_64-conda-linux-gnu-g++ CUDA=1 NVCC="$work/tools/bin/nvcc"
# conda's own specs would store this folder in the library as a search path.
"$CXX" -dumpspecs > "$work/plain.specs"
# TensorFlow and the library pass streams to each other, so they must share one libstdc++. Link to
# an old one, and take from the static library only the few functions that it lacks.
export LDFLAGS="-specs=$work/plain.specs $work/runtime/lib/libstdc++.so.6 -l:libstdc++.a"

python -m build --no-isolation --outdir "$work/dist"
auditwheel repair --exclude 'libtensorflow*' --strip --wheel-dir dist "$work"/dist/*.whl
cp "$work"/dist/*.tar.gz dist
