"""The drawn field behind the demo and the tests."""
