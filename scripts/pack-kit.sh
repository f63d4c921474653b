#!/bin/bash
# Packs a build for a GPU machine that has CUDA, cuDNN and NCCL but no Open MPI, HDF5, pytest or network.
# It takes Debian 12's copies of those, and the kit runs on one host only.
set -euo pipefail

if [[ $# -ne 2 || $1 == -* ]]; then
  echo "usage: $0 BUILD KIT"
  echo "Unpack KIT.tar.gz beside the source on the other machine, and there run scripts/gpu-check.sh --build KIT."
  exit 64
fi
build=$1
kit=${2%/}
lib=/usr/lib/x86_64-linux-gnu

# shellcheck source=scripts/lib/common.sh
source "$(dirname "$(realpath "$0")")/lib/common.sh"

[[ -x $build/hpctrain ]] || fail "$build has no hpctrain: build it with the test preset first"
[[ -d $lib/openmpi/lib/openmpi3 && -x /usr/bin/orterun ]] || fail "this needs Debian's Open MPI 4"
python=$(sed -n 's/^HPCTRAIN_TEST_PYTHON:FILEPATH=//p' "$build/CMakeCache.txt")
[[ -x $python ]] || fail "$build was configured without a python3 that has pytest, numpy and h5py"
[[ ! -e $kit ]] || fail "$kit exists: remove it, or name another folder"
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
for name in hpctrain describe_gpu gpu_conformance cuda_operator_tests cuda_kernel_tests; do
  program=$(find "$build/" -type f -name "$name" -printf '%P' -quit)
  [[ -n $program ]] || fail "$build has no $name: cmake --build $build --target $name"
  wrap "$build/$program" "$program"
done
cp "$build/tests/end_to_end/devices.txt" "$kit/tests/end_to_end"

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
ldd "$kit"/libexec/* "$kit"/lib/*/*.so | awk '/=> \//{print $3}' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|cudart|cublas(Lt)?|cudnn.*|nccl)\.so' |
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
echo "packed $(du -h "$kit.tar.gz" | cut -f1) in $kit.tar.gz"
