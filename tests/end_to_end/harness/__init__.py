"""What the tests of the real program share. The fixtures are in conftest.py."""
