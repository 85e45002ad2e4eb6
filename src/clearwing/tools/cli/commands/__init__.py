"""The subcommands of `clearwing`, one to a module."""
