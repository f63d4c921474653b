"""Files as netCDF and MATLAB write them."""

from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
from numpy.typing import NDArray

MATLAB_CLASSES = {"float64": "double", "float32": "single"}


def write_netcdf(path: Path, variant: str = "NETCDF4", /, **variables: tuple[Any, ...]) -> None:
    """Each variable is (its dimensions in one string, the numbers to store), and perhaps its attributes."""
    with netCDF4.Dataset(path, "w", format=variant) as file:
        for dimensions, values, *_ in variables.values():
            for name, size in zip(dimensions.split(), values.shape, strict=True):
                if name not in file.dimensions:
                    file.createDimension(name, None if name == "time" else size)
        for name, (dimensions, values, *rest) in variables.items():
            attributes = dict(*rest)
            fill = attributes.pop("_FillValue", None)
            variable = file.createVariable(name, values.dtype, dimensions.split(), fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[:] = values


def write_matlab(path: Path, **arrays: NDArray[Any]) -> None:
    """The arrays have the shapes that MATLAB shows."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = values.T
            file[name].attrs["MATLAB_class"] = np.bytes_(MATLAB_CLASSES.get(values.dtype.name, values.dtype.name))


def write_newer_format(path: Path, name: str, values: NDArray[Any]) -> None:
    """Adds a dataset that has a later version of the layout than any HDF5 knows."""
    with h5py.File(path, "a", libver="earliest") as file:
        file[name] = values
        address = file[name].id.get_offset().to_bytes(8, "little")
    path.write_bytes(path.read_bytes().replace(b"\3\1" + address, b"\x09\1" + address))
