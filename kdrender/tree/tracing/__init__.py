"""The walks: packets and a stream on the CPU, and single rays on a GPU."""
