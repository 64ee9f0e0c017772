"""Compile every loop of fastkde now, on all cores, so that no later call waits for the compiler."""

import argparse

from fastkde.precompile import main

if __name__ == "__main__":
    argparse.ArgumentParser("python -m fastkde.precompile", description=__doc__).parse_args()
    main()
