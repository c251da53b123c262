"""``auto``: several candidates, the target's class shares, and one pooled answer."""
