"""The settings on a command line.

Snakemake keeps only the last of a repeated flag, refuses a dotted key, and reads a nested `false`
as text. So the words are read here, as they were typed.
"""

import argparse

TYPED = "AFFECTFLOW_ARGUMENTS"  # as JSON: the flags that `affectflow run` kept from Snakemake


def settings_flags() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="affectflow run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", default=[])
    parser.add_argument("--config", "-C", nargs="*", action="extend", default=[])
    return parser
