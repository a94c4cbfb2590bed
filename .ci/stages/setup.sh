# System packages, and an environment with the tools and all that the project needs to build and run.
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends \
  ca-certificates ccache clang dataset-fashion-mnist g++ g++-aarch64-linux-gnu git graphviz \
  libbenchmark-dev libomp-dev libopenblas-dev python3-dev python3-venv qemu-user shellcheck

rm -rf "$tools"
hash -r
python3 -m venv "$tools"
"$tools/bin/python" - > "$work/needs.txt" <<'PYTHON'
import tomllib

with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
project = settings["project"]
groups = [settings["build-system"]["requires"], project["dependencies"], *project["optional-dependencies"].values()]
print("\n".join(need for group in groups for need in group if not need.startswith("rushlight")))
PYTHON
"$tools/bin/pip" install --quiet -r .ci/requirements.txt -r "$work/needs.txt"
