"""The models that an ensemble pools: regressions, trees and subtree counts."""
