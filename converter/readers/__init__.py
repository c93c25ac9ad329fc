"""Reads weights from files, wrappers, adapters and live modules, whatever their family."""
