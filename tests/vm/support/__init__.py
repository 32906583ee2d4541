"""What the tests on the real driver share."""
