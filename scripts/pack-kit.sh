#!/bin/bash
# Packs a kit for a GPU machine that has CUDA, cuDNN and NCCL but no Open MPI, HDF5, pytest, compiler or network.
# It takes Debian 12's copies of those, and the kit runs on one host only. Unpack KIT.tar.gz anywhere on that machine,
# and run its scripts/gpu-check.sh.
#
# usage: scripts/pack-kit.sh [[BUILD] KIT]
#   BUILD   a build with tests to pack (default: install what is missing, and build for sm_90 in build/kit)
#   KIT     the folder to make, and to pack as KIT.tar.gz (default: build/hpctrain-kit, which is replaced)
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
programs=(hpctrain describe_gpu gpu_conformance cuda_operator_tests cuda_kernel_tests)
lib=/usr/lib/x86_64-linux-gnu

build=
kit=
case $#:${1:-} in
  *:-* | [3-9]:*) kit=- ;;
  1:*) kit=$(realpath -m -- "$1") ;;
  2:*) build=$(realpath -m -- "$1") kit=$(realpath -m -- "$2") ;;
esac
cd "$root"
source scripts/lib/setup.sh
if [[ $kit == - ]]; then
  show_usage scripts/pack-kit.sh
  [[ $1 == -h || $1 == --help ]] && exit || exit 64
fi
if [[ -z $kit ]]; then
  kit=$root/build/hpctrain-kit
  rm -rf -- "$kit" "$kit.tar.gz"
fi
for made in "$kit" "$kit.tar.gz"; do
  [[ ! -e $made ]] || fail "$made exists: remove it, or name another folder"
done
if [[ -z $build ]]; then
  ! in_conda_environment || fail "the kit takes Debian's libraries: leave the conda environment first"
  install_test_packages
  stage Building build kit "${programs[@]}" gpusim
  build=$root/build/kit
fi

[[ -x $build/hpctrain ]] || fail "$build has no hpctrain: build it with the test preset first"
[[ -e $build/tests/gpusim/lib/libnccl.so.2 ]] || fail "$build has no simulator: cmake --build $build --target gpusim"
[[ -d $lib/openmpi/lib/openmpi3 && -x /usr/bin/orterun ]] || fail "this needs Debian's Open MPI 4"
python=$(sed -n 's/^HPCTRAIN_TEST_PYTHON:FILEPATH=//p' "$build/CMakeCache.txt")
[[ -x $python ]] || fail "$build was configured without a python3 that has pytest, numpy and h5py"
mkdir -p "$kit"/{bin,libexec,lib/openmpi3,lib/pmix,share,etc,python,tests/end_to_end}

# wrap PROGRAM PATH: puts PROGRAM in libexec, and at PATH a script that starts it. The kit's libraries would shadow
# those of Python and the shell, so only these scripts put them on the search path.
wrap() {
  local name=${1##*/} folder
  folder=$(dirname "$kit/$2")
  mkdir -p "$folder"
  strip -o "$kit/libexec/$name" "$1"
  cat >"$kit/$2" <<END
#!/bin/bash
kit=\$(cd "\$(dirname "\$0")/$(realpath --relative-to="$folder" "$kit")" && pwd)
source "\$kit/environment.sh"
exec "\$kit/libexec/$name" "\$@"
END
  chmod +x "$kit/$2"
}

wrap /usr/bin/orterun bin/mpirun
wrap /usr/bin/orted bin/orted
for name in "${programs[@]}"; do
  program=$(find "$build/" -name 'state.*' -prune -o -type f -name "$name" -printf '%P' -quit)
  [[ -n $program ]] || fail "$build has no $name: cmake --build $build --target $name"
  wrap "$build/$program" "$program"
done
cp "$build/tests/end_to_end/"{devices,parts}.txt "$kit/tests/end_to_end"

# The kit is at once a build and as much of the source as its checks need.
tar -c --exclude=__pycache__ LICENSE config.ini pyproject.toml scripts benchmarks/*.py tests/end_to_end tests/gpusim/run |
  tar -x -C "$kit"
cp -a "$build/tests/gpusim/lib" "$kit/tests/gpusim"
mapfile -t simulator < <(find "$kit/tests/gpusim/lib" -type f -size +0)
strip --strip-unneeded "${simulator[@]}"

cp -rL /usr/share/openmpi $lib/pmix2/share/pmix "$kit/share"
cp -L $lib/pmix2/lib/pmix/*.so "$kit/lib/pmix"
for plugin in "$lib"/openmpi/lib/openmpi3/mca_*.so; do
  case $plugin in # Network and OpenSHMEM plugins are large, and of no use on one host.
    *ucx* | *ofi* | *psm* | *openib* | *romio* | *_btl_sm.so | *flux* | *netlink*) ;;
    *_atomic_* | *memheap* | *scoll* | *spml* | *sshmem*) ;;
    *) cp "$plugin" "$kit/lib/openmpi3" ;;
  esac
done

# The C and C++ runtimes and NVIDIA's libraries are the other machine's own.
ldd "$kit"/libexec/* "$kit"/lib/*/*.so "${simulator[@]}" | awk '/=> \//{print $3}' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|cudart|cublas(Lt)?|cudnn.*|nccl|gpusim_.*)\.so' |
  xargs -I{} cp -Ln {} "$kit/lib"

"$python" - "$kit/python" <<'END'
import importlib.util, shutil, sys

for name in "pytest _pytest py pluggy iniconfig packaging attr pygments".split():
    if spec := importlib.util.find_spec(name):
        if folders := spec.submodule_search_locations:
            shutil.copytree(folders[0], f"{sys.argv[1]}/{name}", ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(spec.origin, sys.argv[1])
END

cat >"$kit/environment.sh" <<'END'
export LD_LIBRARY_PATH=$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PATH=$kit/bin:$PATH
export OPAL_PREFIX=$kit OPAL_LIBDIR=$kit/lib OPAL_PKGLIBDIR=$kit/lib/openmpi3 OPAL_SYSCONFDIR=$kit/etc
export OPAL_PKGDATADIR=$kit/share/openmpi OMPI_MCA_mca_base_component_path=$kit/lib/openmpi3
export PMIX_MCA_mca_base_component_path=$kit/lib/pmix PMIX_PKGDATADIR=$kit/share/pmix
export OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_ess_singleton_isolated=1
END
tar -czf "$kit.tar.gz" -C "$(dirname "$kit")" "$(basename "$kit")"
say "Packed $(numfmt --to=si --format=%.1f "$(stat -c %s "$kit.tar.gz")")B in $kit.tar.gz"
