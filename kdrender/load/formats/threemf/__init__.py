"""3MF, with the projects of Bambu Studio, OrcaSlicer and PrusaSlicer."""
