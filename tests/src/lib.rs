//! What the tests share: the oracle, generators of rows and parameters, and the fixtures.
