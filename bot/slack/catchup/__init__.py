"""Finding what was said while no event got through."""
