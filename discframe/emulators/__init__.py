"""Emulators: fast stand-ins for a simulator that know their own error."""
