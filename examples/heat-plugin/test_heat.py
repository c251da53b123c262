"""The conformance checks, which any plugin can copy. They find it by its entry point."""

from cp_plugins.testing import check_alignment, check_backbone


def test_the_backbone():
    check_backbone("heat")


def test_the_loss():
    check_alignment("energy-distance")
