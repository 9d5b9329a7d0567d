"""How the build chooses an nvcc and a TensorFlow."""

import importlib.util
import re
import subprocess
import venv

import pytest

from support.paths import PROJECT

SHOW = "include tf_ops/cuda.mk\nshow:\n\t@echo $(CUDA) $(NVCC)\n"
spec = importlib.util.spec_from_file_location("backend", PROJECT / "tools/backend.py")
backend = importlib.util.module_from_spec(spec)
spec.loader.exec_module(backend)


def install(site_packages, name, version):
    folder = site_packages / f"{name}-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def fake_nvcc(folder, release, complaint=None):
    path = folder / f"nvcc-{release}"
    failure = f"echo '{complaint}' >&2; exit 1" if complaint else "true"
    path.write_text(
        f"""#!/bin/sh
case $1 in
  --version) echo "Cuda compilation tools, release {release}, V{release}.0" ;;
  --list-gpu-code) echo sm_80 sm_86 sm_100 sm_120 sm_121 ;;
  *) {failure} ;;
esac
"""
    )
    path.chmod(0o755)
    return str(path)


def run(*command, **options):
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, **options)


def make(*variables, rules=SHOW):
    # An outer make would pass its own variables on.
    clean = ["env", "-u", "MAKEFLAGS", "-u", "CUDA", "-u", "NVCC"]
    return run(*clean, "make", "--no-print-directory", "-f", "-", *variables, input=rules)


def test_an_nvcc_that_fails_is_left_out_with_a_warning(tmp_path):
    nvcc = fake_nvcc(tmp_path, "12.0", "error: unsupported GNU version")
    result = make(f"NVCC={nvcc}")
    assert result.stdout.split() == ["0"]
    assert f"warning: {nvcc} does not work with g++: error: unsupported GNU" in result.stderr


def test_cuda_1_refuses_to_go_on_without_nvcc(tmp_path):
    result = make(f"NVCC={fake_nvcc(tmp_path, '11.8', 'error: too old')}", "CUDA=1")
    assert result.returncode
    assert "no nvcc that works" in result.stderr


def test_an_nvcc_that_works_is_used_without_a_word(tmp_path):
    nvcc = fake_nvcc(tmp_path, "13.0")
    result = make(f"NVCC={nvcc}")
    assert (result.stdout.split(), result.stderr) == (["1", nvcc], "")


def test_blackwell_gets_code_of_its_own_and_the_ptx(tmp_path):
    rules = SHOW.replace("$(CUDA) $(NVCC)", "$(NVCC_FLAGS)")
    flags = make(f"NVCC={fake_nvcc(tmp_path, '12.9')}", rules=rules).stdout
    assert re.findall(r"code=(\w+)", flags) == ["sm_80", "sm_100", "sm_120", "compute_120"]


def test_cuda_12_is_preferred_if_it_works(tmp_path):
    newer, broken = fake_nvcc(tmp_path, "13.0"), fake_nvcc(tmp_path, "12.0", "error")
    working = fake_nvcc(tmp_path, "12.9")
    find = ["sh", "tf_ops/find_nvcc.sh", "g++"]
    assert run(*find, newer, broken, working).stdout.split() == [working]
    assert run(*find, broken, newer).stdout.split() == [newer]


@pytest.mark.parametrize(
    ("name", "version", "wanted"),
    [
        ("numpy", "2.0.0", "tensorflow>=2.20,<2.23"),
        ("tensorflow", "2.21.0", "tensorflow==2.21.*"),
        ("tensorflow_cpu", "2.20.1", "tensorflow-cpu==2.20.*"),
        ("tensorflow_cpu", "2.15.0", "tensorflow-cpu>=2.20,<2.23"),
    ],
)
def test_an_isolated_build_follows_the_installed_tensorflow(name, version, wanted, tmp_path):
    install(tmp_path, name, version)
    assert backend.tensorflow_for([str(tmp_path)]) == wanted


def test_pips_own_virtual_environment_leads_back_to_the_users(tmp_path):
    users, pips = tmp_path / "the user's", tmp_path / "pip-build-env-1"
    venv.create(users, symlinks=True)
    install(next(users.glob("lib/*/site-packages")), "tensorflow_cpu", "2.21.0")
    run(users / "bin/python", "-m", "venv", "--without-pip", pips, check=True)
    settings = pips / "pyvenv.cfg"
    if "command" in settings.read_text():
        assert backend.tensorflow_for(backend.users_folders(pips)) == "tensorflow-cpu==2.21.*"
    settings.write_text("home = /usr/bin\n")  # As Python 3.10 writes it.
    with pytest.raises(RuntimeError, match="--no-build-isolation"):
        backend.users_folders(pips)
