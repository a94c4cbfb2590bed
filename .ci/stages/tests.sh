# The README's test command, with PyTorch there so that the comparisons with it run too.
PATH=${PATH#"$tools/bin:"}
rm -rf .venv "$SKBUILD_BUILD_DIR"
python3 -m venv .venv
.venv/bin/pip install --quiet torch==2.13.0

command='python3 -m venv .venv && .venv/bin/pip install ".[test]" && .venv/bin/pytest'
grep -F "$command" README.md
bash -c "$command"

.venv/bin/python bench/import_time.py
