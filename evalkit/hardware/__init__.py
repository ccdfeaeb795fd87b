"""What evalkit knows about GPUs: the catalogue, peak rates, occupancy and the roofline."""
