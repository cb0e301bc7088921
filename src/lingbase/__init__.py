"""What every part of Lingloom stands on: crash-safe files, locks and command replies."""

__version__ = "0.2.0"
