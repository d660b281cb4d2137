"""`python -m tests.simulation`: run seeds until enough steps are taken, or replay one."""

import sys
from collections import Counter
from contextlib import nullcontext

import click

from tests.simulation.mutants import MUTANTS
from tests.simulation.record import Broken
from tests.simulation.situations import SITUATIONS
from tests.simulation.slack import LIMITS
from tests.simulation.world import World


@click.command()
@click.option("--seed", default=0, help="The first seed.")
@click.option("--steps", default=1, help="Run further seeds until this many steps are taken.")
@click.option("--trace", is_flag=True, help="Print every step.")
@click.option("--mutant", type=click.Choice(list(MUTANTS)), help="Take a safeguard out first.")
@click.option("--limits", type=click.Choice(LIMITS), help="Every world's rate limits. By default half have some.")
@click.option("--situation", type=click.Choice(list(SITUATIONS)), help="Play only this, with no faults.")
def main(seed, steps, trace, mutant, limits, situation):
    counts, taken, failures, first = Counter(), 0, 0, seed
    while taken < steps:
        world = World(seed, verbose=trace, limits=limits, situation=situation)
        try:
            with MUTANTS[mutant]() if mutant else nullcontext():
                world.run()
        except Broken as broken:
            failures += 1
            print(f"{broken}{f' --mutant {mutant}' if mutant else ''}", flush=True)
        counts += world.record.counts
        taken, seed = taken + world.record.steps, seed + 1
    for name, count in sorted(counts.items()):
        print(f"{count:>10,}  {name}")
    print(f"Seeds {first} to {seed - 1}: {taken:,} steps, {failures} failed. Last: {world.record.digest.hexdigest()}")
    sys.exit(bool(failures))


main()
