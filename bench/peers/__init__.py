"""Each peer's cycle, through its public API and as durable as Sayso's. See `bench.cycles.Contender`."""
