"""From files and names to a task: two graphs with matched features."""
