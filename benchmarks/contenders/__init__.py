"""One module for each way to run a script. Each is started as a program."""
