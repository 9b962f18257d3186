"""How long a default campaign takes to find planted faults and known bugs."""
