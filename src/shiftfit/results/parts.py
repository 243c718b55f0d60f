"""The names of the parts that a result has for each shifted likelihood."""

OF_A_LIKELIHOOD = "observations", "family_parameters", "cell_tangents", "minima"


def part_name(part: str, number: int, likelihoods: int) -> str:
    """Each of several shifted likelihoods has parts of its own, which end in its number."""
    return part if likelihoods == 1 else f"{part}_{number}"
