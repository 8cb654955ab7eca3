"""The recording process's side: wires a framework's capture to the files, and to the report."""
