"""Read a dataset: decode its images and check its labels against them."""
