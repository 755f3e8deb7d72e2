"""Pure logic: from all runs and the crew's entries to fields, rows, rounds and tasks."""
