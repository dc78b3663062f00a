"""Each paper's variants, as changes to a baseline spec."""
