"""Programs worth starting from."""

from pathlib import Path

# One JSON file a seed: its "format", a "summary" and the "program".
SEEDS = Path(__file__).parent / "seeds"
