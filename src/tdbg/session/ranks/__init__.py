"""What a process does as one rank of a job. It never calls a collective."""
