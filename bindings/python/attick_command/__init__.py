"""The `attick` command. It stands outside the package, whose imports take longer than a short replay."""

import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    package = find_spec("attick")
    extension = package and PathFinder.find_spec("attick._native", package.submodule_search_locations)
    if not extension or not extension.loader:
        raise ModuleNotFoundError("expected attick's compiled module, found none: reinstall attick")
    native = module_from_spec(extension)
    extension.loader.exec_module(native)
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return native.main(sys.argv)
