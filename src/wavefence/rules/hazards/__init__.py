"""Pipeline hazards as rows, a file for each family. `row` says what a row is; `families` lists them."""
