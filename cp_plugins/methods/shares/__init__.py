"""The target's class shares: as the user states them, or as simple models estimate them."""
