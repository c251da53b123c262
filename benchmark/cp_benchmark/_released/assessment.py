"""What ``Prediction`` now says, as separate functions."""

from cp_benchmark.runs.checks import all_warnings as all_warnings
from cp_benchmark.runs.checks import assess as assess
from cp_benchmark.runs.checks import no_better_than_majority as no_better_than_majority
from cp_benchmark.runs.metadata import class_names as class_names
from cp_benchmark.runs.metadata import held_out as held_out
from cp_benchmark.runs.metadata import schema_of as schema_of
from cp_benchmark.runs.metadata import source_shares as source_shares
from cp_benchmark.runs.prediction import describe_sets as describe_sets
from cp_benchmark.runs.prediction import sets_of as sets_of
