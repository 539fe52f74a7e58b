"""What is predicted. A task, with its loss, is one file here and one line in `registry.TASKS`."""
