# The wheel as a user gets it: built from the sdist, repaired, and run far from the checkout.
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TMPDIR=$scratch CCACHE_BASEDIR=$scratch

python -m build --outdir "$scratch/dist" .
auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/dist/*.whl

cd "$scratch"
python -m venv clean
clean/bin/pip install --quiet repaired/*.whl
clean/bin/rushlight train digits

cd clean/lib/python3*/site-packages
ls rushlight/{py.typed,_native.pyi,datasets/data/README.md} rushlight.libs/libgomp*
for notice in THIRD_PARTY_NOTICES.md $(cd "$checkout" && echo licenses/*); do
  cmp "$checkout/$notice" rushlight-*.dist-info/licenses/"$notice"
done
bytes=$(du --bytes --total rushlight* | tail -1 | cut -f1)
echo "installed size: $bytes bytes"
((bytes <= 15000000))
cd "$scratch"

# A CPU from before AVX. A forced BLAS kernel would stop NumPy itself from loading there.
nehalem() { env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu Nehalem clean/bin/python "$@"; }
nehalem -c 'import rushlight; rushlight.show_config()' | grep sse2
nehalem -m rushlight train digits --epochs 1

clean/bin/pip uninstall --quiet --yes rushlight
clean/bin/pip install --quiet "git+file://$checkout"
clean/bin/rushlight train digits --epochs 1
