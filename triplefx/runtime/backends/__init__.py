"""The back ends. Each runs a stage: named arrays in, named arrays out. None knows a head."""
